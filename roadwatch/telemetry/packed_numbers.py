"""Columns of numbers in a few bits a value, exactly. docs/protocol.md describes the layout.

A column becomes whole numbers. Each is written as its change from the one before, less the column's least change (its
step), in as many bits as the largest needs. Ten readings are too few for a general compressor, and the worker can undo
this for many batches at once.
"""

import struct
from collections.abc import Sequence
from itertools import chain, pairwise
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from roadwatch.telemetry.readings import Floats, Mask

Wholes = NDArray[np.int64]

# A column's form is its count of decimal places, plus `_HAS_GAPS` if a code of all ones stands for a missing value.
# Numbers that are not short decimals have the form `_FLOAT_BITS`.
# Arithmetic leaves numbers such as 0.30000000000000004. A column of those is followed by one of `_NUDGES`, which says
# how many floats away from its short decimal each one is.
_FLOAT_BITS, _NUDGES, _HAS_GAPS = 10, 11, 16
_LARGEST_NUDGE = 1 << 12
_SAMPLE = 32  # values, which rule out most counts of places cheaply
_SCALES = 10.0 ** np.arange(_FLOAT_BITS)
_DIVISORS = np.full(256, np.nan)  # by form; an unknown one gives missing values
_DIVISORS[:_FLOAT_BITS] = _DIVISORS[_HAS_GAPS : _HAS_GAPS + _FLOAT_BITS] = _SCALES
_MASKS = np.array([(1 << min(width, 64)) - 1 for width in range(256)], np.uint64)
_DEFLATED_FROM = 100  # rows; longer columns take whole bytes, in which deflate can find patterns
_CELLS_AT_ONCE = 32_000  # so that the working arrays stay in the processor's cache


class PackedNumbers(Struct, array_like=True, gc=False):
    rows: Annotated[int, Meta(ge=1)]
    forms: bytes  # one for each column
    widths: bytes  # the bits in each code of each column
    heads: list[Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]]  # each column's base and step
    codes: bytes

    def holds(self, columns: int) -> bool:
        """Whether it is exactly that many columns. One that was not would shift those that are unpacked with it."""
        forms = self.forms
        return (
            len(forms) == columns + forms.count(_NUDGES, 1) <= 2 * columns
            and forms[0] != _NUDGES
            and len(self.heads) == 2 * len(forms) == 2 * len(self.widths)
            and len(self.codes) == (self.rows * sum(self.widths) + 7) // 8
        )


def pack_numbers(columns: Sequence[Floats]) -> PackedNumbers:
    """The columns have one length, and each has some value that is not NaN.

    >>> packed = pack_numbers([np.array([100.0, 101.0, 102.0]), np.array([51.2, np.nan, 51.5])])
    >>> list(packed.widths), unpack_numbers([packed]).tolist()
    ([0, 1], [100.0, 101.0, 102.0, 51.2, nan, 51.5])
    """
    rows, forms, widths, heads, parts = len(columns[0]), [], [], [], []
    in_bytes = rows >= _DEFLATED_FROM
    for wholes, present, form in chain(*map(_as_wholes, columns)):
        changes, has_gaps = np.diff(wholes), len(wholes) < rows
        step = changes.min(keepdims=True) if len(changes) else np.zeros(1, np.int64)  # an array wraps round in silence
        codes = np.full(rows, _MASKS[64])
        codes[present] = np.append(0, changes - step).view(np.uint64)
        width = (int(codes[present].max()) + has_gaps).bit_length()
        width += -width % 8 if in_bytes else 0
        forms.append(form + _HAS_GAPS * has_gaps)
        widths.append(width)
        heads += [(wholes[:1] - step).item(), step.item()]
        as_bytes = codes.astype("<u8").view(np.uint8).reshape(rows, 8)
        parts.append(as_bytes[:, : width // 8] if in_bytes else np.unpackbits(as_bytes, 1, width, "little"))
    joined = np.concatenate(parts, axis=None)
    packed = joined if in_bytes else np.packbits(joined, bitorder="little")
    return PackedNumbers(rows, bytes(forms), bytes(widths), heads, packed.tobytes())


def unpack_numbers(batches: Sequence[PackedNumbers]) -> Floats:
    """All the columns of all the batches, end to end."""
    cells = np.cumsum([batch.rows * len(batch.forms) for batch in batches])
    cuts = [0, *(np.flatnonzero(np.diff(cells // _CELLS_AT_ONCE)) + 1).tolist(), len(batches)]
    return np.concatenate([_unpacked(batches[first:last]) for first, last in pairwise(cuts)])


def _unpacked(batches: Sequence[PackedNumbers]) -> Floats:
    forms = np.frombuffer(b"".join([batch.forms for batch in batches]), np.uint8)
    widths = np.frombuffer(b"".join([batch.widths for batch in batches]), np.uint8).astype(np.int64)
    heads = np.frombuffer(struct.pack(f"{2 * len(forms)}q", *chain(*[batch.heads for batch in batches])), np.int64)
    counts = np.array([len(batch.forms) for batch in batches])
    rows = np.array([batch.rows for batch in batches]).repeat(counts)
    starts = rows.cumsum() - rows
    codes = _codes(b"".join([batch.codes for batch in batches]), counts, rows, starts, widths)

    changes, missing = codes.view(np.int64), None
    if (has_gaps := forms >= _HAS_GAPS).any():
        missing = (codes == _MASKS[widths].repeat(rows)) & has_gaps.repeat(rows)
    changes += heads[1::2].repeat(rows)
    if missing is not None:
        changes[missing] = 0
    # One running sum serves all the columns, if each one's first change also takes away the last value before it.
    changes[starts] += heads[::2]
    changes[starts[1:]] -= np.add.reduceat(changes, starts)[:-1]
    wholes = changes.cumsum(out=changes)

    values: Floats = _DIVISORS[forms].repeat(rows)
    np.divide(wholes, values, out=values)
    if len(cells := _cells_of(forms == _FLOAT_BITS, starts, rows)):
        floats = wholes[cells].view(np.float64)
        values[cells] = np.where(np.isfinite(floats), floats, np.nan)
    if missing is not None:
        values[missing] = np.nan
    if len(cells := _cells_of(are_nudges := forms == _NUDGES, starts, rows)):
        nudged = cells - rows[are_nudges].repeat(rows[are_nudges])
        floats = (values[nudged].view(np.int64) + wholes[cells]).view(np.float64)
        values[nudged] = np.where(np.isfinite(floats), floats, np.nan)
        values = values[(~are_nudges).repeat(rows)]
    return values


def _cells_of(chosen: Mask, starts: Wholes, rows: Wholes) -> Wholes:
    lengths = rows[chosen]
    cells: Wholes = np.arange(lengths.sum()) + (starts[chosen] - lengths.cumsum() + lengths).repeat(lengths)
    return cells


def _as_wholes(column: Floats) -> list[tuple[Wholes, Mask, int]]:
    """One column, or one and its nudges: each as whole numbers, the rows that have one, and its form."""
    values, every_row = column[present := ~np.isnan(column)] + 0.0, np.ones(len(column), bool)  # adding drops a -0
    scales = _SCALES[np.abs(values).max() < 2**53 / _SCALES]
    sample_nudges = _rounded(values[:: len(values) // _SAMPLE + 1], scales[:, None])[1]
    for most in (0, _LARGEST_NUDGE):
        for places in np.flatnonzero(((-most <= sample_nudges) & (sample_nudges <= most)).all(axis=1)).tolist():
            wholes, nudges = _rounded(values, scales[places])
            if not nudges.any():
                return [(wholes, present, places)]
            if -most <= nudges.min() <= nudges.max() <= most:
                spread = np.zeros(len(column), np.int64)
                spread[present] = nudges
                return [(wholes, present, places), (spread, every_row, _NUDGES)]
    return [(np.ascontiguousarray(column).view(np.int64), every_row, _FLOAT_BITS)]


def _rounded(values: Floats, scale: Floats) -> tuple[Wholes, Wholes]:
    """The values in units of 1 / `scale`, and how many floats away from that each one is."""
    wholes = np.rint(values * scale).astype(np.int64)
    return wholes, values.view(np.int64) - (wholes / scale).view(np.int64)


def _codes(data: bytes, counts: Wholes, rows: Wholes, starts: Wholes, widths: Wholes) -> NDArray[np.uint64]:
    """`counts` has each batch's number of columns. The others have each column's length, first cell and width."""
    first_columns = counts.cumsum() - counts
    paddings = -np.add.reduceat(widths * rows, first_columns) % 8  # each batch ends on a whole byte
    cell_widths = widths.repeat(rows)
    first_bits = np.empty(len(cell_widths), np.int64)
    first_bits[0], first_bits[1:] = 0, cell_widths[:-1]
    first_bits[starts[first_columns[1:]]] += paddings[:-1]
    first_bits.cumsum(out=first_bits)

    words = np.ndarray(len(data) + 9, "<u8", data + bytes(16), strides=1).copy()  # one begins at every byte
    first_bytes, shifts = first_bits >> 3, (first_bits & 7).view(np.uint64)
    codes: NDArray[np.uint64] = words.take(first_bytes)
    codes >>= shifts
    if widths.max() > 57:  # a code can reach into the next word
        codes |= words.take(first_bytes + 8) << np.uint64(1) << (np.uint64(63) - shifts)
    codes &= _MASKS[widths].repeat(rows)
    return codes
