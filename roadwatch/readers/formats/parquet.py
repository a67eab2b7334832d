"""Parquet files."""

from collections.abc import Iterator, Sequence
from typing import IO, Any

from roadwatch.readers.cells.table import Table
from roadwatch.readers.files import File
from roadwatch.telemetry.errors import InputError

BATCH_ROWS = 200_000
BATCH_BYTES = 100_000_000  # about; a batch has fewer rows if they are wide


def read_parquet(file: File, stream: IO[bytes], keys: Sequence[str]) -> Iterator[Table]:
    import pyarrow as pa
    from pyarrow.parquet import ParquetFile

    try:
        parquet, first = ParquetFile(stream), 1
        groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
        chunks = [group.column(place) for group in groups for place in range(group.num_columns)]
        # A run of equal values takes next to no room in the file, so each counts as it would in the shortest CSV.
        file.check_unpacked(sum(max(chunk.total_uncompressed_size, 2 * chunk.num_values) for chunk in chunks))
        if not parquet.metadata.num_rows:
            yield _table(str(file), parquet.read(use_threads=False), first)
            return
        # Texts stay in their dictionaries until they are used.
        texts = sorted({chunk.path_in_schema for chunk in chunks if chunk.physical_type == "BYTE_ARRAY"})
        parquet = ParquetFile(stream, metadata=parquet.metadata, read_dictionary=texts)
        rows = max(1, min(BATCH_ROWS, BATCH_BYTES // 8 // max(1, parquet.metadata.num_columns)))
        for batch in parquet.iter_batches(rows, use_threads=False):
            yield _table(str(file), pa.Table.from_batches([batch]), first)
            first += len(batch)
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise InputError(f"{file}: not a readable Parquet file: {error}") from None


def _table(source: str, table: Any, first: int) -> Table:
    from roadwatch.readers.cells.arrow import ArrowCells

    table.validate(full=True)  # Parquet's checksums are optional, so damage can get this far
    while not (flat := table.flatten()).schema.equals(table.schema):
        table = flat
    rows = range(first, first + len(table))
    return Table(source, table.column_names, rows, lambda place: ArrowCells(table.column(place).combine_chunks()))
