"""What training will take, found by running a few steps on a model that is then thrown away."""

from __future__ import annotations

import copy
import resource
import sys
import time
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from lodtrain.backends import Backend, reference
from lodtrain.data import Dataset
from lodtrain.errors import UserError, log
from lodtrain.model import Scorer
from lodtrain.model.batching import example_rows
from lodtrain.training import Trainer

_MOST_STEPS = 30
_MOST_SECONDS = 1.0


def recording(backend: Backend) -> tuple[Backend, dict[str, str]]:
    """A copy of the backend, and a dict that notes each kernel that runs, and which build it is from."""
    used: dict[str, str] = {}

    def recorded(name: str, kernel: Callable[..., Any]) -> Callable[..., Any]:
        is_twin = (getattr(kernel, "__module__", None) or "").startswith(reference.__name__)

        def run(*arguments: Any, **options: Any) -> Any:
            used[name] = "numpy" if is_twin else backend.kernels
            return kernel(*arguments, **options)

        return run

    watched = copy.copy(backend)
    for name, kernel in vars(backend).items():
        if name in reference.KERNELS and name not in ("empty", "to_device", "to_host"):
            setattr(watched, name, recorded(name, kernel))
    return watched, used


def measure(trainer: Trainer, held_out: Iterable[Dataset] = ()) -> dict[str, Any]:
    """`memory_bytes` is this process's peak on the host, after training's and scoring's largest batches."""
    steps = trainer.steps_left_in_epoch
    trainer.rehearse_largest_batch()
    trainer.step()  # untimed, since it allocates
    tokens, start = trainer.tokens, time.perf_counter()
    for _ in range(_MOST_STEPS):
        trainer.step()
        if time.perf_counter() - start > _MOST_SECONDS:
            break
    trainer.settle()  # a GPU's steps are only queued
    seconds = time.perf_counter() - start
    rows = int(trainer.dataset.lengths(next(iter(trainer.dataset.fields))).sum())
    for dataset in held_out:
        _score_longest(trainer, dataset)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {
        "steps_per_epoch": steps,
        "seconds_per_epoch": seconds * rows / max(trainer.tokens - tokens, 1),
        "memory_bytes": peak if sys.platform == "darwin" else 1024 * peak,
    }


@np.errstate(all="ignore")
def _score_longest(trainer: Trainer, dataset: Dataset) -> None:
    """`max_length` does not apply to it, so it may be far longer than any example of train."""
    if not dataset.stream:
        longest = dataset.select(np.array([example_rows(dataset).argmax()]))
        try:
            Scorer(trainer.network, trainer.backend)(longest, trainer.scope)
        except UserError as error:  # such as too little memory, which would not stop training
            log.warning(str(error))
