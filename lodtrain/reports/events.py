"""A run's metrics as a TensorBoard event file."""

from __future__ import annotations

import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any, final

from lodtrain.errors import log, require_extra
from lodtrain.reports.runs import Epoch

_NAME = "events.out.tfevents.{}.lodtrain"


def require_tensorboard(where: object) -> None:
    require_extra("tensorboard", ["tensorboard"], where)


def discard_events(folder: Path) -> None:
    for path in folder.glob(_NAME.format("*")):
        path.unlink()


@final
class Events:
    """Replaces the folder's former events with `lines` of metrics, so that a resumed run shows no step twice.

    EventFileWriter is not used: it writes from a thread, where a full disk cannot be reported.
    """

    def __init__(self, folder: Path, lines: Iterable[bytes]) -> None:
        discard_events(folder)
        self._path = folder / _NAME.format(int(time.time()))
        self._has_failed = False
        self._append(file_version="brain.Event:2")
        for line in lines:
            self.add(line)

    def add(self, line: bytes) -> None:
        epoch = Epoch.parse(line)
        scalars = {
            "train/loss": epoch.train_loss,
            "train/lr": epoch.lr,
            "train/tokens_per_second": epoch.tokens_per_second,
            **{f"valid/{name}": value for name, value in epoch.valid.items()},
        }
        values = [
            {"tag": name, "simple_value": value} for name, value in scalars.items() if value is not None
        ]
        self._append(step=epoch.step, summary={"value": values})

    def _append(self, **fields: Any) -> None:
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.summary.writer.record_writer import RecordWriter

        if self._has_failed:
            return
        event = Event(wall_time=time.time(), **fields).SerializeToString()
        try:
            with self._path.open("ab") as file:
                RecordWriter(file).write(event)
        except OSError as error:
            self._has_failed = True
            log.warning(f"{self._path}: cannot be written: {error.strerror or error}. Training goes on.")
