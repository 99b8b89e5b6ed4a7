"""What glibc does with freed memory: keeping it saves time, and giving it back saves room."""

import ctypes
import sys

import numpy as np

LARGE = 1_000_000  # rows, from which saving room is worth some time


def keep_freed() -> None:
    """Have each batch reuse the last one's memory, since fresh pages cost a tenth of the time.

    glibc keeps up to twice as much freed memory as the largest block of under 32 MiB that it has
    seen freed: see M_MMAP_THRESHOLD in `man mallopt`. This block is never written to.
    """
    np.empty(31 << 20, np.uint8)


def give_back(rows: int) -> None:
    """Call this between two stages of the work on so many rows. The next may not reuse the gaps."""
    if (
        rows > LARGE
        and sys.platform == "linux"
        and hasattr(libc := ctypes.CDLL(None), "malloc_trim")
    ):
        libc.malloc_trim(0)
