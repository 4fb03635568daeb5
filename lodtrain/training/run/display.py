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
        parts.append(f"valid {scores} (best)" if is_best else f"valid {scores}")
        for head, alone in record["valid"].get("shortcut", {}).items():
            (name, value), *_ = alone.items()
            mix = "{network:.2g} network + {shortcut:.2g} shortcut".format(**record["mix"][head])
            parts.append(f"shortcut alone {head}.{name} {value:.4g}, mix {mix}")
    parts.append(f"lr {record['lr']:.3g}")
    if record["tokens_per_second"]:
        parts.append(f"{record['tokens_per_second']:,.0f} tokens/s")
    return " | ".join(parts)


def shows_bars() -> bool:
    return bool(sys.stderr) and sys.stderr.isatty() and log.isEnabledFor(logging.INFO)


@contextmanager
def progress_bar(
    epoch: int, done: int, total: int, loss: Callable[[], float]
) -> Iterator[Callable[[], None]]:
    """Gives a function to call after each step."""
    if not shows_bars():
        yield _line_logger(epoch, done, total, loss)
        return
    from tqdm import tqdm

    with tqdm(desc=f"epoch {epoch}", initial=done, total=total, unit="step", leave=False) as bar:

        def draw() -> None:
            bar.set_postfix_str(f"loss {loss():.4g}", refresh=False)
            bar.update()

        yield draw


def _line_logger(epoch: int, done: int, total: int, loss: Callable[[], float]) -> Callable[[], None]:
    logged_at = time.monotonic()

    def write() -> None:
        nonlocal done, logged_at
        done += 1
        if time.monotonic() - logged_at >= _SECONDS_BETWEEN_LINES:
            logged_at = time.monotonic()
            log.info(f"epoch {epoch} | {done:,} of {total:,} steps | train loss {loss():.4g}")

    return write
