"""Sets up a process for work that allocates much."""

import ctypes
import gc
import os
import platform

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from malloc.h


def tune_memory() -> None:
    """Each cycle allocates and frees megabytes. Left alone, that costs a fifth of the worker's time."""
    gc.set_threshold(50_000, 20, 100)
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    if platform.libc_ver()[0] == "glibc":  # keep freed pages for the next cycle
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 48 << 20)
        ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 8 << 20)
