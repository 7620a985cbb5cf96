"""What a Parquet file would take in memory, measured before it is read.

Its footer counts the values, but not how long they are once a dictionary or a shared prefix is
written out. Such columns are measured, unless they would fit even at their worst.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from dlprio_core.data.limits import CELL_BYTES, Allowance

DICTIONARIES = {"PLAIN_DICTIONARY", "RLE_DICTIONARY"}
PREFIXES = "DELTA_BYTE_ARRAY"
BATCHES = 16
"""One batch of a column with shared prefixes takes at most this fraction of the limit."""


def _written_out(array: pa.Array) -> int:
    """Return the bytes of the array's values, with each use of a dictionary's entry counted."""
    if isinstance(array, pa.DictionaryArray):
        return int(pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0)
    if isinstance(array, pa.ExtensionArray):
        return _written_out(array.storage)
    if isinstance(array, pa.StructArray):
        return sum(map(_written_out, array.flatten()))
    if pa.types.is_nested(array.type):
        return _written_out(array.values)
    return int(array.nbytes)


def _sizes(
    shard: Path, footer: pq.FileMetaData, group: int, chunk: pq.ColumnChunkMetaData, limit: int
) -> Iterator[int]:
    """Yield the size of one column of one row group, a part at a time."""
    columns = [chunk.path_in_schema]
    if PREFIXES in chunk.encodings:  # no value is longer than all that the chunk stores
        rows, as_dictionary = limit // BATCHES // chunk.total_uncompressed_size, None
    else:
        rows, as_dictionary = footer.row_group(group).num_rows, columns
    with pq.ParquetFile(shard, metadata=footer, read_dictionary=as_dictionary) as file:
        for batch in file.iter_batches(max(1, rows), [group], columns):
            yield sum(map(_written_out, batch.columns))


def check_shards(path: Path, shards: Sequence[Path]) -> None:
    """Refuse the source at `path` if its shards together are beyond the limits."""
    remedy = "write it with use_dictionary=False and compression=None"
    allowance = Allowance(path, remedy, sum(shard.stat().st_size for shard in shards))
    rows, worst, repeating = 0, 0, []
    for shard in shards:
        footer = pq.read_metadata(shard)
        allowance.check_rows(rows := rows + footer.num_rows)
        for group in range(footer.num_row_groups):
            for column in range(footer.num_columns):
                chunk = footer.row_group(group).column(column)
                each = CELL_BYTES + max(0, footer.schema.column(column).length)
                allowance.spend(chunk.total_uncompressed_size + chunk.num_values * each)
                repeats = {*DICTIONARIES, PREFIXES}.intersection(chunk.encodings)
                if repeats and chunk.physical_type == "BYTE_ARRAY" and chunk.num_values:
                    worst += chunk.num_values * chunk.total_uncompressed_size
                    repeating.append((shard, footer, group, chunk))
    if worst > allowance.left:
        for place in repeating:
            for size in _sizes(*place, allowance.limit):
                allowance.spend(size)
