"""Columns of text that are too long to keep in memory, as the paths of millions of images are."""

import mmap
import tempfile
from collections.abc import Iterable, Iterator
from itertools import chain
from weakref import WeakSet

import pandas as pd
import pyarrow as pa

IN_MEMORY = 32 << 20  # bytes
CHUNK = 1 << 16  # rows that lie together in the file
_maps: WeakSet[mmap.mmap] = WeakSet()


def on_disk(pieces: Iterable[pd.Series]) -> pd.Series:
    """The pieces as one column, which is read from a temporary file if there is a lot of it."""
    pieces, first = iter(pieces), []
    for piece in pieces:
        first.append(piece)
        if sum(one.nbytes for one in first) >= IN_MEMORY:
            break
    else:
        return pd.concat(first, ignore_index=True)
    schema = pa.schema({"text": pa.large_string()})
    with tempfile.TemporaryFile() as file:
        with pa.ipc.new_file(file, schema) as writer:
            for piece in chain(first, pieces):
                writer.write_table(pa.table([pa.array(piece)], schema=schema), CHUNK)
        file.flush()
        _maps.add(mapped := mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    text = pd.Series(pd.array(pa.ipc.open_file(pa.py_buffer(mapped)).read_all()[0], dtype="str"))
    release()
    return text


def release() -> None:
    """Let go of what has been read from such columns."""
    for mapped in list(_maps) if hasattr(mmap, "MADV_DONTNEED") else ():
        mapped.madvise(mmap.MADV_DONTNEED)


def parts(table: pd.DataFrame, step: int = CHUNK) -> Iterator[pd.DataFrame]:
    """`step` rows at a time, each let go of after its turn. An empty table has one part."""
    for start in range(0, max(len(table), 1), step):
        yield table.iloc[start : start + step]
        release()
