"""A run's folder: who may write to it, and its files."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, final

from lodtrain.checkpoint import BEST, LAST
from lodtrain.errors import UserError
from lodtrain.files import lock_folder, write_bytes
from lodtrain.reports import REPORT, discard
from lodtrain.reports.events import Events, discard_events
from lodtrain.reports.runs import METRICS

_CONFIG_MARK = b"# The resolved config of this run. lodtrain rewrites it.\n"
_NUMBERED = re.compile(r"step-([0-9]{8,})\.safetensors")


@final
class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.best = path / BEST
        self.last = path / LAST
        self.report = path / REPORT
        self._config = path / "config.yaml"
        self._metrics = path / METRICS
        self._events: Events | None = None
        self._lines: list[bytes] = []

    @contextmanager
    def claimed(self, resume: bool, overwrite: bool) -> Iterator[None]:
        """Keep other runs out, and refuse to write over anything that was not asked for."""
        with lock_folder(self.path):
            self._check(resume, overwrite)
            yield

    def _check(self, resume: bool, overwrite: bool) -> None:
        if self._config.exists() and not self._config.read_bytes().startswith(_CONFIG_MARK):
            raise UserError("a run would write over this file. Choose another --output.", self._config)
        if overwrite or (resume and self.last.exists()):
            return
        ways = "replace it with --overwrite, or choose another --output."
        if self.last.exists():
            raise UserError(f"already holds a run. Continue it with --resume, {ways}", self.path)
        if self.best.exists() or self._numbered():
            message = f"holds a run without {LAST}, which resuming needs. Restore that file, {ways}"
            raise UserError(message, self.path)
        if self._metrics.exists() and not self._config.exists():
            raise UserError("a run would write over this file. Choose another --output.", self._metrics)

    def clear(self) -> None:
        """Remove a former run's checkpoints, report and events, and no other file."""
        discard(self.report)
        discard_events(self.path)
        for path in (self.best, *self._numbered().values(), self.last):
            path.unlink(missing_ok=True)

    def begin(self, config: str, lines: int, tensorboard: bool) -> None:
        """Write the config, and drop the metrics past `lines`, which no checkpoint has reached."""
        write_bytes(self._config, _CONFIG_MARK + config.encode())
        written = self._metrics.read_bytes() if self._metrics.exists() else b""
        self._lines = written.splitlines(keepends=True)[:lines]
        write_bytes(self._metrics, b"".join(self._lines))
        self._events = Events(self.path, self._lines) if tensorboard else None

    def add_metrics(self, record: Mapping[str, Any]) -> int:
        """Add a line, and return how many there are."""
        self._lines.append(json.dumps(record, allow_nan=False).encode() + b"\n")
        write_bytes(self._metrics, b"".join(self._lines))
        if self._events:
            self._events.add(self._lines[-1])
        return len(self._lines)

    def at_step(self, step: int) -> Path:
        return self.path / f"step-{step:08d}.safetensors"

    def prune(self, step: int, keep: int) -> None:
        """Leave the newest `keep` numbered checkpoints up to `step`."""
        reached = [path for number, path in self._numbered().items() if number <= step]
        for path in reached[:-keep]:
            path.unlink()

    def _numbered(self) -> dict[int, Path]:
        """The checkpoints that `at_step` names, by step, oldest first."""
        paths = {}
        for path in self.path.iterdir():
            if match := _NUMBERED.fullmatch(path.name):
                paths[int(match[1])] = path
        return dict(sorted(paths.items()))
