"""Arrays and kernels behind one interface. No other package knows what they run on."""

from __future__ import annotations

import os
import re
from numbers import Integral

from lodtrain.backends import driver
from lodtrain.backends.backend import Backend, Rehearsal, cut
from lodtrain.backends.cores import requested_threads, usable_cores
from lodtrain.backends.cpu import open_cpu
from lodtrain.backends.reference.dense import Packed, Product
from lodtrain.backends.reference.gru import GruDirection
from lodtrain.backends.reference.lstm import LstmDirection, LstmPrediction
from lodtrain.backends.reference.pooling import Pooling
from lodtrain.backends.reference.rowwise import Activation
from lodtrain.backends.reference.update import Segment, Update, UpdateRule
from lodtrain.errors import UserError, log, suggest

__all__ = [
    "Activation",
    "Backend",
    "GruDirection",
    "LstmDirection",
    "LstmPrediction",
    "Packed",
    "Pooling",
    "Product",
    "Rehearsal",
    "Segment",
    "Update",
    "UpdateRule",
    "cut",
    "select",
]

PRECISIONS = ("float32", "bfloat16", "int8")


def select(
    device: str = "auto",
    threads: int | None = None,
    dtype: str = "float32",
    tf32: bool = False,
    local_rank: int = 0,
    precision: str = "float32",
) -> Backend:
    """The fastest backend for a device and dtype, unless LODTRAIN_KERNELS names the kernels.

    `local_rank` picks among the visible GPUs, unless the device names one. `precision` is that of the matrix
    products. Only the CPU has bfloat16 and int8, so with those the device `auto` stays there.
    """
    if not re.fullmatch(r"auto|cpu|cuda(:[0-9]+)?", str(device)):
        raise UserError(f"unknown device {device!r}. Use auto, cpu, cuda or cuda:N")
    if threads and not (isinstance(threads, Integral) and threads >= 1):
        raise UserError(f"threads must be a whole number of at least 1, or None for all. Got {threads!r}")
    if precision not in (*PRECISIONS, "auto"):
        raise UserError(f"unknown precision {precision!r}. {suggest(precision, PRECISIONS)}")
    if precision != "float32":
        device = "cpu" if device == "auto" and precision != "auto" else device
        return select(device, threads, dtype, tf32, local_rank).at_precision(precision)
    threads = threads or requested_threads() or usable_cores()
    may_use_gpu = device == "auto" and not os.environ.get("LODTRAIN_KERNELS") and driver.cuda_version()
    if may_use_gpu or device.startswith("cuda"):
        from lodtrain.backends import cuda

        try:
            return cuda.open_gpu(
                _gpu_index(device, local_rank), threads, dtype, tf32, on_trial=device == "auto"
            )
        except UserError as error:
            if device != "auto":
                raise UserError(str(error), f"device {device!r}") from None
            log.warning(f"Using the CPU, since {error}")
    return open_cpu(threads, dtype, tf32)


def _gpu_index(device: str, local_rank: int) -> int:
    if named := device.partition(":")[2]:
        return int(named)
    return local_rank % max(driver.gpu_count(), 1) if local_rank else 0
