"""This process's rank in a distributed job, found without importing any framework."""

import os
import sys
from collections.abc import Sequence

from tbwriter._errors import BadValueError


def mpi_rank(variables: Sequence[str] = ("PMI_RANK", "OMPI_COMM_WORLD_RANK", "RANK")) -> int:
    """The rank in the first of `variables` that is set, else that of an imported mpi4py, else 0."""
    for variable in variables:
        if text := os.environ.get(variable, "").strip():
            if not text.isdecimal():
                raise BadValueError(f"the environment variable {variable}={text!r} is not a rank")
            return int(text)
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi is not None and mpi.Is_initialized() and not mpi.Is_finalized():
        return int(mpi.COMM_WORLD.Get_rank())
    return 0


def job_rank() -> int:
    """The rank under the innermost launcher: `srun` or `mpiexec` often starts `torchrun`."""
    distributed = sys.modules.get("torch.distributed")
    if distributed is not None and distributed.is_available() and distributed.is_initialized():
        return int(distributed.get_rank())
    return mpi_rank(("RANK", "PMI_RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "SLURM_PROCID"))
