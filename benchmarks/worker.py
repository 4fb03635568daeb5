"""What the harness calls inside a side's process."""

import gc
import logging
import time
from importlib import import_module

_SHORT_STEP = 0.02  # seconds; after a pause, one this short would mostly time cold caches
_steps = {}
_step_seconds = {}
_module = None


def start(module, threads):
    global _module
    logging.getLogger("lodtrain").setLevel(logging.ERROR)  # remarks on the data would break up the table
    _module = import_module(f"benchmarks.sides.{module}")
    if hasattr(_module, "configure"):
        _module.configure(threads)


def call(function, arguments):
    return getattr(_module, function)(**arguments)


def prepare(label, function, arguments):
    _steps[label] = call(function, arguments)
    _step_seconds[label] = float("inf")
    _settle()


def turn(label, seconds):
    """Step at least once, until `seconds` have passed. Returns the work done a second."""
    step, synchronize = _steps[label], getattr(_module, "synchronize", lambda: None)
    if _step_seconds[label] < _SHORT_STEP:
        step()
    synchronize()
    work, count, started = 0, 0, time.perf_counter()
    while not count or time.perf_counter() - started < seconds:
        if hasattr(step, "reset"):
            paused = time.perf_counter()
            step.reset()
            started += time.perf_counter() - paused
        work += step()
        count += 1
    synchronize()
    elapsed = time.perf_counter() - started
    _step_seconds[label] = elapsed / count
    _settle()
    return work / elapsed


def clear():
    _steps.clear()
    gc.collect(1)


def _settle(nap=0.005, naps=200):
    """Thread pools spin after their last task. Wait until they sleep, so that the next side has the cores."""
    for _ in range(naps):
        before = time.process_time()
        time.sleep(nap)
        if time.process_time() - before < nap / 10:
            return
