"""How this package's loops are compiled. They allocate nothing, so the worker's own loop can call them."""

import hashlib
from pathlib import Path

import numpy as np
from numba.extending import register_jitable

from roadwatch.models.jit import Function, cached_jit

_OPTIONS = {"_nrt": False, "error_model": "numpy", "fastmath": {"arcp"}}  # which only lets it multiply for a division
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_VERSION = hashlib.blake2b(_SOURCES, digest_size=8).hexdigest()


def inlined(function: Function) -> Function:
    """A part of a compiled function."""
    register_jitable(forceinline=True, **_OPTIONS)(function)
    return function


def shared(function: Function) -> Function:
    """A part that is too large to be copied into each of its callers."""
    register_jitable(**_OPTIONS)(function)
    return function


@inlined
def widened(number: int) -> int:
    """As 64 bits. numba compiles a function again for each width of integer, and for each literal, that it is given."""
    return np.int64(number)  # type: ignore[return-value]


def compiled(function: Function) -> Function:
    # numba names its cache after the function, and would not notice an edit to a part in another file.
    function.__qualname__ += f"_{_VERSION}"
    return cached_jit(function, nogil=True, **_OPTIONS)
