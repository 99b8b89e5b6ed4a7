"""Going through arrays that may be memory maps of files larger than the memory."""

import mmap
import tempfile
from collections.abc import Iterable, Iterator
from typing import IO

import numpy as np
from numpy.typing import DTypeLike

BLOCK = 8 << 20  # bytes
ROWS = 1 << 18  # of a column, at a time
SURROUNDINGS = 2 << 20  # the most bytes that Linux maps when one is read
MOST_PLACES = 16


def release(array: np.ndarray) -> None:
    """Let go of the pages that have been read from a read-only memory map."""
    if getattr(array, "mode", "") == "r" and hasattr(mmap, "MADV_DONTNEED"):
        array._mmap.madvise(mmap.MADV_DONTNEED)  # type: ignore[attr-defined]


def joined(blocks: Iterable[np.ndarray], dtype: DTypeLike) -> np.ndarray:
    """Blocks of rows as one array, which lies in a temporary file rather than in memory."""
    rows, row_shape = 0, tuple[int, ...]()
    with tempfile.TemporaryFile() as file:
        for block in blocks:
            file.write(np.ascontiguousarray(block, dtype).tobytes())
            rows, row_shape = rows + len(block), block.shape[1:]
        file.flush()
        return np.memmap(file, dtype, "r", shape=(rows, *row_shape)) if rows else np.empty((0, 0))


def set_aside(array: np.ndarray) -> np.ndarray:
    """A column that is seldom read, as a map of a temporary file if it is large."""
    return array if array.nbytes <= BLOCK else joined(blocks(array), array.dtype)


def read_rows(array: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
    """`array[rows]`. Each row of a memory map brings its surroundings in, so scattered rows are
    read a few at a time."""
    if isinstance(rows, slice) or not isinstance(array, np.memmap):
        found = array[rows]
        release(array)
        return found
    places = rows.astype(np.int64) * array.strides[0] // SURROUNDINGS
    parts = []
    for part in np.array_split(rows, 1 + len(np.unique(places)) // MOST_PLACES):
        parts.append(array[part])
        release(array)
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def slices(count: int, step: int | None = None) -> Iterator[slice]:
    """`count` rows in parts, so that what is computed from them on the way stays small."""
    step = step or ROWS
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def tally(codes: np.ndarray, count: int) -> np.ndarray:
    """How often each number below `count` occurs. -1 is left out."""
    times = np.zeros(count + 1, np.int64)
    np.add.at(times, codes, 1)  # bincount would copy the codes to int64
    return times[:-1]


def stable_order(values: np.ndarray) -> np.ndarray:
    """A stable `argsort` of 32-bit integers, in half the memory and a fraction of the time."""
    packed = values.astype(np.int64)
    packed <<= 32
    packed += np.arange(len(packed), dtype=np.int32)
    packed.sort()
    packed &= 2**32 - 1
    return packed


def block_slices(array: np.ndarray) -> Iterator[slice]:
    """Where to cut the rows into parts of a few megabytes."""
    return slices(len(array), max(1, BLOCK // max(1, array[:1].nbytes)))


def blocks(array: np.ndarray) -> Iterator[np.ndarray]:
    """The rows in order, a few megabytes at a time."""
    for rows in block_slices(array):
        yield array[rows]
        release(array)


def write_npy(file: IO[bytes], array: np.ndarray) -> None:
    """Write a .npy file a block at a time."""
    header = {"descr": array.dtype.str, "fortran_order": False, "shape": array.shape}
    np.lib.format.write_array_header_1_0(file, header)
    for block in blocks(array):
        file.write(np.ascontiguousarray(block).data)
