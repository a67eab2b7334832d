"""Parquet files."""

from collections.abc import Iterator, Sequence
from typing import IO, Any

from roadwatch.readers.cells.table import Table
from roadwatch.telemetry.errors import InputError

BATCH_ROWS = 200_000


def read_parquet(source: str, stream: IO[bytes], keys: Sequence[str]) -> Iterator[Table]:
    import pyarrow as pa
    from pyarrow.parquet import ParquetFile

    try:
        parquet, first = ParquetFile(stream), 1
        if not parquet.metadata.num_rows:
            yield _table(source, parquet.read(use_threads=False), first)
            return
        for batch in parquet.iter_batches(BATCH_ROWS, use_threads=False):
            yield _table(source, pa.Table.from_batches([batch]), first)
            first += len(batch)
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise InputError(f"{source}: not a readable Parquet file: {error}") from None


def _table(source: str, table: Any, first: int) -> Table:
    from roadwatch.readers.cells.arrow import ArrowCells

    table.validate(full=True)  # Parquet's checksums are optional, so damage can get this far
    while not (flat := table.flatten()).schema.equals(table.schema):
        table = flat
    rows = range(first, first + len(table))
    return Table(source, table.column_names, rows, lambda place: ArrowCells(table.column(place).combine_chunks()))
