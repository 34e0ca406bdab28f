"""The processor that code is generated for."""

from __future__ import annotations

import functools
import os
from dataclasses import dataclass

import llvmlite.binding as llvm

from sporeling.ir import DType


@dataclass(frozen=True)
class Target:
    triple: str
    cpu: str
    features: str
    vector_bytes: int
    registers: int  # vector registers
    cache_bytes: int  # what one core can count on of its level 2 cache

    def lanes(self, dtype: DType) -> int:
        """Elements in a vector. Narrow types are held as wide as float32, so that they mix with it."""
        return self.vector_bytes // max(dtype.itemsize, 4)


@functools.cache
def host() -> Target:
    """This machine. SPORELING_CPU=avx2 leaves AVX-512 unused, and =wide tiles for AVX-512 on any processor."""
    triple, features, limit = llvm.get_process_triple(), llvm.get_host_cpu_features(), os.environ.get("SPORELING_CPU")
    if limit not in (None, "", "avx2", "wide"):
        raise ValueError(f"SPORELING_CPU must be 'avx2' or 'wide', but is {limit!r}.")
    if limit == "avx2" and features.get("avx2"):
        return Target(triple, "haswell", "", 32, 16, 256 << 10)
    cpu = triple, llvm.get_host_cpu_name(), features.flatten()
    if features.get("avx512f") or limit == "wide":
        return Target(*cpu, 64, 32, 512 << 10)
    if features.get("avx"):
        return Target(*cpu, 32, 16, 256 << 10)
    return Target(*cpu, 16, 16 if triple.startswith("x86") else 32, 256 << 10)


@functools.cache
def thread_count() -> int:
    """SPORELING_THREADS, or one thread for each core that this process may use."""
    if setting := os.environ.get("SPORELING_THREADS"):
        if not setting.isdecimal() or not 1 <= int(setting) <= 1024:
            raise ValueError(f"SPORELING_THREADS must be a number from 1 to 1024, but is {setting!r}.")
        return int(setting)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
