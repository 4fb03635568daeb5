"""Whether an MPI launcher started this process."""

from __future__ import annotations

import os
from functools import cache

from lodtrain.errors import UserError
from lodtrain.training.distributed.ranks import ALONE, Ranks


def _stated_sizes() -> list[str]:
    """The counts of processes that launchers state. One may be inherited from a launcher further out."""
    open_mpi, pmi = os.environ.get("OMPI_COMM_WORLD_SIZE"), os.environ.get("PMI_SIZE")
    sizes = [open_mpi, pmi]
    if not open_mpi and "PMIX_RANK" in os.environ:  # PMIx states no count, but Slurm does in its place.
        sizes.append(os.environ.get("SLURM_STEP_NUM_TASKS", pmi or "several"))
    return [size for size in sizes if size]


@cache
def launched() -> Ranks:
    """The ranks that this process was started among. Where launchers disagree, MPI itself is asked."""
    sizes = _stated_sizes()
    size = next((size for size in sizes if size != "1"), None)
    if size is None:
        return ALONE
    problem = f"an MPI launcher started {size} processes, but"
    try:
        from lodtrain.training.distributed.mpi import MpiRanks
    except (ImportError, RuntimeError) as error:  # mpi4py raises RuntimeError without an MPI library
        if isinstance(error, ModuleNotFoundError) and (error.name or "").startswith("mpi4py"):
            raise UserError(f"{problem} mpi4py is not installed. Run: pip install 'lodtrain[mpi]'") from None
        raise UserError(
            f"{problem} mpi4py does not load ({str(error).splitlines()[0]}). "
            "Load the launcher's MPI library, or run: pip install mpich"
        ) from None
    ranks = MpiRanks()
    if ranks.count == 1 and size.isdecimal() and "1" not in sizes:
        raise UserError(
            f"{problem} each finds itself alone. Use the launcher of the MPI library that mpi4py loads, "
            "which this names: python -m mpi4py --mpi-lib-version"
        )
    return ranks
