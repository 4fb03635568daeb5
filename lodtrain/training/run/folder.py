"""A run's folder: who may write to it, and its files.

A run that replaces another writes nothing until its first save, which it makes under another name. Then the
former run's files go, `last` among them by a rename. So the folder always holds a model, and never two runs.
"""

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
        self._successor = path / f"{LAST}.lodtrain-new"
        self.holds_former_run = False
        self._config_text = b""
        self._tensorboard = False
        self._events: Events | None = None
        self._lines: list[bytes] = []

    @contextmanager
    def claimed(self, resume: bool, overwrite: bool) -> Iterator[None]:
        """Keep other runs out, and refuse to write over anything that was not asked for."""
        with lock_folder(self.path):
            if self._successor.exists():  # A kill came while one run replaced another.
                self._replace_former_run()
            self._check(resume, overwrite)
            self.holds_former_run = overwrite and any(map(Path.exists, [self._config, *self._checkpoints()]))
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

    def begin(self, config: str, lines: int, tensorboard: bool) -> None:
        """Write the config, and drop the metrics past `lines`, which no checkpoint has reached."""
        self._config_text, self._tensorboard = _CONFIG_MARK + config.encode(), tensorboard
        written = self._metrics.read_bytes() if self._metrics.exists() else b""
        self._lines = written.splitlines(keepends=True)[:lines]
        if not self.holds_former_run:
            self._write_records()

    @contextmanager
    def saving_last(self) -> Iterator[Path]:
        """Gives the file to save in. A run's first save must come before its first line of metrics."""
        if not self.holds_former_run:
            yield self.last
            return
        yield self._successor
        self._replace_former_run()
        self._write_records()

    def _write_records(self) -> None:
        write_bytes(self._config, self._config_text)
        write_bytes(self._metrics, b"".join(self._lines))
        self._events = Events(self.path, self._lines) if self._tensorboard else None

    def _replace_former_run(self) -> None:
        self._clear()
        self._successor.replace(self.last)
        self.holds_former_run = False

    def _clear(self) -> None:
        """Remove a former run's files but for `last`, and no other file."""
        discard(self.report)
        discard_events(self.path)
        for path in (*self._numbered().values(), self._metrics, self._config, self.best):
            path.unlink(missing_ok=True)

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

    def checkpoint_bytes(self) -> int:
        return sum(path.stat().st_size for path in self._checkpoints() if path.exists())

    def _checkpoints(self) -> list[Path]:
        return [self.best, self.last, *self._numbered().values()]

    def _numbered(self) -> dict[int, Path]:
        """The checkpoints that `at_step` names, by step, oldest first."""
        paths = {}
        for path in self.path.iterdir():
            if match := _NUMBERED.fullmatch(path.name):
                paths[int(match[1])] = path
        return dict(sorted(paths.items()))
