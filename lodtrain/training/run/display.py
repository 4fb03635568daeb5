"""Progress for a person: a bar on a terminal, and plain lines in a log."""

from __future__ import annotations

import logging
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from lodtrain.errors import log
from lodtrain.model import flat_scores

_SECONDS_BETWEEN_LINES = 30


def epoch_line(record: Mapping[str, Any], is_best: bool) -> str:
    parts = [f"epoch {record['epoch']}", f"step {record['step']:,}", f"train loss {record['train_loss']:.4g}"]
    if record["valid"]:
        scores = ", ".join(f"{name} {value:.4g}" for name, value in flat_scores(record["valid"]).items())
        parts.append(f"valid {scores}{' (best)' * is_best}")
    parts.append(f"lr {record['lr']:.3g}")
    if record["tokens_per_second"]:
        parts.append(f"{record['tokens_per_second']:,.0f} tokens/s")
    return " | ".join(parts)


@contextmanager
def ticker(epoch: int, done: int, total: int, loss: Callable[[], float]) -> Iterator[Callable[[], None]]:
    """Gives a function to call after each step."""
    if sys.stderr and sys.stderr.isatty() and log.isEnabledFor(logging.INFO):
        from tqdm import tqdm

        with tqdm(desc=f"epoch {epoch}", initial=done, total=total, unit="step", leave=False) as bar:

            def draw() -> None:
                bar.set_postfix_str(f"loss {loss():.4g}", refresh=False)
                bar.update()

            yield draw
        return
    printed = time.monotonic()

    def write() -> None:
        nonlocal done, printed
        done += 1
        if time.monotonic() - printed >= _SECONDS_BETWEEN_LINES:
            printed = time.monotonic()
            log.info(f"epoch {epoch} | {done:,} of {total:,} steps | train loss {loss():.4g}")

    yield write
