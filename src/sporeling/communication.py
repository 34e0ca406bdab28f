"""Ranks and groups, for a job of one process. Scripts that can also run on many devices then run as they are."""

from __future__ import annotations

import os

__all__ = ["GlobalComm", "get_group_size", "get_local_rank", "get_local_rank_size", "get_rank", "init", "release"]

_BACKENDS = ("hccl", "nccl", "mccl")
_JOB_SIZE_VARIABLES = ("MS_WORKER_NUM", "RANK_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")


class GlobalComm:
    BACKEND = "mccl"
    WORLD_COMM_GROUP = "mccl_world_group"
    INITED = False


def init(backend_name: str | None = None) -> None:
    """Join the job. It is an error if that has other processes, since each would train alone."""
    if backend_name is not None and backend_name not in _BACKENDS:
        raise ValueError(f"For 'init', 'backend_name' must be one of {_BACKENDS}, but got {backend_name!r}.")
    for name in _JOB_SIZE_VARIABLES:
        if (size := os.environ.get(name, "1")) != "1":
            raise RuntimeError(f"For 'init', sporeling runs in one process, but {name} is {size}. Start it alone.")
    GlobalComm.BACKEND = backend_name or "mccl"
    GlobalComm.WORLD_COMM_GROUP, GlobalComm.INITED = f"{GlobalComm.BACKEND}_world_group", True


def release() -> None:
    """Leave the job."""
    GlobalComm.INITED = False


def _check_group(caller: str, group: str | None) -> None:
    if not GlobalComm.INITED:
        raise RuntimeError(f"For '{caller}', communication.init() must be called first.")
    if group is not None and group not in [f"{backend}_world_group" for backend in _BACKENDS]:
        raise ValueError(f"For '{caller}', the only group is {GlobalComm.WORLD_COMM_GROUP!r}, but got {group!r}.")


def get_rank(group: str | None = None) -> int:
    """This process's number in the group."""
    _check_group("get_rank", group)
    return 0


def get_group_size(group: str | None = None) -> int:
    """How many processes the group has."""
    _check_group("get_group_size", group)
    return 1


get_local_rank, get_local_rank_size = get_rank, get_group_size
