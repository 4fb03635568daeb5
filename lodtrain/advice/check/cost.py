"""What training will take, found by running a few steps on a model that is then thrown away."""

from __future__ import annotations

import copy
import inspect
import resource
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from lodtrain.backends import Backend, reference
from lodtrain.data import plan_batches
from lodtrain.model import Objective
from lodtrain.training import Trainer

_MOST_STEPS = 30
_MOST_SECONDS = 1.0


def recording(backend: Backend) -> tuple[Backend, dict[str, str]]:
    """A copy of the backend, and a dict that gains each kernel that it runs, with whose it is."""
    used: dict[str, str] = {}

    def recorded(name: str, kernel: Callable[..., Any]) -> Callable[..., Any]:
        is_twin = (getattr(kernel, "__module__", None) or "").startswith(reference.__name__)

        def run(*arguments: Any, **options: Any) -> Any:
            used[name] = "numpy" if is_twin else backend.kernels
            return kernel(*arguments, **options)

        return run

    watched = copy.copy(backend)
    for name, kernel in vars(backend).items():
        if inspect.isroutine(kernel) and name not in ("empty", "to_device", "to_host"):
            setattr(watched, name, recorded(name, kernel))
    return watched, used


def measure(trainer: Trainer) -> dict[str, Any]:
    """`memory_bytes` is this process's peak on the host, after the first epoch's largest batch."""
    steps = trainer.steps_left_in_epoch
    _run_largest_batch(trainer)
    trainer.step()  # untimed, since it allocates
    tokens, start = trainer.tokens, time.perf_counter()
    for _ in range(_MOST_STEPS):
        trainer.step()
        if time.perf_counter() - start > _MOST_SECONDS:
            break
    trainer.settle()  # a GPU's steps are only queued
    seconds = time.perf_counter() - start
    rows = int(trainer.dataset.lengths(next(iter(trainer.dataset.fields))).sum())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {
        "steps_per_epoch": steps,
        "seconds_per_epoch": seconds * rows / max(trainer.tokens - tokens, 1),
        "memory_bytes": peak if sys.platform == "darwin" else 1024 * peak,
    }


def _run_largest_batch(trainer: Trainer) -> None:
    dataset, options = trainer.dataset, trainer.config.train
    if dataset.stream:  # its batches are all alike
        return
    sizes = sum(dataset.lengths(name) for name in dataset.fields)
    plan = plan_batches(
        dataset,
        batch_size=options.batch_size,
        batch_tokens=options.batch_tokens,
        shuffle=(trainer.config.seed, 1),
    )
    largest = max(plan, key=lambda examples: int(np.take(sizes, examples).sum()))
    Objective(trainer.network, trainer.backend)(dataset.take(largest), trainer.scope, 0)
