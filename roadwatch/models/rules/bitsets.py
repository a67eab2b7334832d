"""Sets of rows as packed bits, 64 rows to a word."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from roadwatch.models.jit import cached_jit

Bits = NDArray[np.uint64]
Codes = NDArray[np.int32]
Integers = NDArray[np.int64]
NO_ITEM = -1
Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compiles a function that allocates nothing, without the reference counting that would slow each call."""
    return cached_jit(function, nogil=True, error_model="numpy", _nrt=False)


def words_for(rows: int) -> int:
    return (rows + 63) // 64


def every_row(rows: int) -> Bits:
    return np.packbits(np.arange(64 * words_for(rows)) < rows, bitorder="little").view(np.uint64)


def as_mask(bits: Bits, rows: int) -> NDArray[np.bool_]:
    return np.unpackbits(bits.view(np.uint8), count=rows, bitorder="little").view(np.bool_)


def count_rows(bits: Bits) -> Any:
    """The size of one set, or of each of several."""
    return np.bitwise_count(bits).sum(axis=-1, dtype=np.int64)


@intrinsic  # type: ignore[untyped-decorator]
def count_bits(_context: Any, _word: Any) -> Any:
    """The processor's own population count, which LLVM vectorises."""
    return types.int64(types.uint64), lambda _context, builder, _signature, words: builder.ctpop(words[0])


@kernel
def pack_rows(starts: Integers, codes: Codes, slots: Codes, bits: Bits) -> None:
    """Sets each row's bit in `bits[slots[code]]`, for those of its codes that have a slot."""
    for row in range(len(starts) - 1):
        bit = np.uint64(1) << np.uint64(row & 63)
        for place in range(starts[row], starts[row + 1]):
            slot = slots[codes[place]]
            if slot != NO_ITEM:
                bits[slot, row >> 6] |= bit


@kernel
def count_covers(bits: Bits, bodies: Codes, heads: Codes, cover: Bits, counts: Integers) -> None:
    """Adds to `counts[0]` the rows that hold each body, and to `counts[1]` those that hold its head too."""
    for rule in range(len(bodies)):
        for word in range(len(cover)):
            cover[word] = bits[bodies[rule, 0], word]
        for place in range(1, bodies.shape[1]):
            if bodies[rule, place] == NO_ITEM:
                break
            for word in range(len(cover)):
                cover[word] &= bits[bodies[rule, place], word]
        for word in range(len(cover)):
            counts[0, rule] += count_bits(cover[word])
            counts[1, rule] += count_bits(cover[word] & bits[heads[rule], word])
