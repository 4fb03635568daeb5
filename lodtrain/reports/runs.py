"""What a page says about a run, and finding it in a run's folder."""

from __future__ import annotations

import dataclasses
import json
import math
import statistics
from pathlib import Path
from typing import Any, NamedTuple, final

from lodtrain import backends, checkpoint
from lodtrain.checkpoint.network import rebuild
from lodtrain.errors import UserError, Where, log
from lodtrain.model import Network, Scorer, flat_scores, shortcut_scores
from lodtrain.reports.mistakes import Findings, answering_heads, examine

METRICS = "metrics.jsonl"


class Epoch(NamedTuple):
    """A line of metrics. `valid` is keyed as `monitor` is."""

    number: int
    step: int
    train_loss: float
    valid: dict[str, float]
    lr: float
    tokens_per_second: float | None
    shortcut: dict[str, float]  # on valid

    @classmethod
    def parse(cls, line: bytes) -> Epoch:
        record = json.loads(line)
        valid = flat_scores(record["valid"]) if record["valid"] else {}
        speed = record["tokens_per_second"]
        return cls(
            int(record["epoch"]),
            int(record["step"]),
            _finite(record["train_loss"]),
            {name: _finite(score) for name, score in valid.items()},
            _finite(record["lr"]),
            None if speed is None else _finite(speed),
            {name: _finite(score) for name, score in shortcut_scores(record["valid"] or {}).items()},
        )


@final
@dataclasses.dataclass
class RunSummary:
    """`config` is a dump. `findings` are the best model's, by head, on the split named `examined`."""

    folder: Path
    config: dict[str, Any]
    network: Network
    best_step: int
    monitor: str | None
    test: dict[str, Any] | None = None
    examined: str = ""
    findings: dict[str, Findings] = dataclasses.field(default_factory=dict)
    notice: str = ""
    epochs: list[Epoch] = dataclasses.field(init=False)

    def __post_init__(self) -> None:
        self.epochs = _read_epochs(self.folder / METRICS)

    @property
    def epoch_count(self) -> int:
        return self.epochs[-1].number if self.epochs else 0

    @property
    def best(self) -> Epoch | None:
        return next((epoch for epoch in self.epochs if epoch.step == self.best_step), None)

    @property
    def main_score(self) -> str:
        """The name of the score that defines the best model."""
        return self.monitor or self.network.monitor().name

    @property
    def valid_scores(self) -> dict[str, float]:
        return self.best.valid if self.best else {}

    @property
    def test_scores(self) -> dict[str, float]:
        return flat_scores(self.test) if self.test else {}

    @property
    def scores(self) -> dict[str, dict[str, float]]:
        """The best model's on each split that has any, and those of its shortcuts alone."""
        found = {
            "valid": self.valid_scores,
            "valid, shortcut alone": self.best.shortcut if self.best else {},
            "test": self.test_scores,
            "test, shortcut alone": shortcut_scores(self.test or {}),
        }
        return {name: scores for name, scores in found.items() if scores}

    @property
    def tokens_per_second(self) -> int | None:
        speeds = [epoch.tokens_per_second for epoch in self.epochs if epoch.tokens_per_second]
        return round(statistics.median(speeds)) if speeds else None


def read_run(folder: Path) -> RunSummary:
    """A run's summary. If the data is still where it was, the best model is run on it."""
    if not (folder / METRICS).is_file():
        raise UserError(f"this is no run folder, since it has no {METRICS}. Name train's --output.", folder)
    stored = checkpoint.load(folder)
    network, training = rebuild(stored), stored.training
    run = RunSummary(folder, stored.config, network, training.get("best_step", 0), training.get("monitor"))
    scope, backend, config = stored.move_to_scope(), backends.select(), network.config
    try:
        dataset = None
        if config.data.test is not None:
            dataset = network.load_split("test")
            run.test, run.examined = Scorer(network, backend)(dataset, scope), "test"
        if config.data.valid is not None and answering_heads(network):
            dataset, run.examined = network.load_split("valid"), "valid"
        if dataset is not None:
            run.findings = examine(network, scope, backend, dataset)
    except UserError as error:
        run.notice = f"What needs the data is left out: {error}"
        log.warning(f"{folder}: {run.notice}")
    return run


def _read_epochs(path: Path) -> list[Epoch]:
    epochs = []
    for number, line in enumerate(path.read_bytes().splitlines(), 1):
        try:
            epochs.append(Epoch.parse(line))
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError):
            raise UserError("this is not a line of metrics. Remove it.", Where(str(path), number)) from None
    return epochs


def _finite(value: float) -> float:
    if not math.isfinite(value):
        raise ValueError(value)
    return float(value)
