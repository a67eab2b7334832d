"""Compiles functions with numba, and keeps the machine code for the next run where that is possible."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])


def cached_jit(function: Function, **options: Any) -> Function:
    compiled = njit(**options)(function)
    # numba raises this for an account that can write neither the package nor a home folder.
    with suppress(RuntimeError):
        compiled.enable_caching()
    return cast(Function, compiled)
