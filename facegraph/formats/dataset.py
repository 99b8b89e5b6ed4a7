"""What every input format is read into."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pandas as pd


class Images(Protocol):
    """Encoded images by path. Safe to share between threads and to send to another process."""

    def read(self, path: str) -> bytes:
        """The file's bytes. Raises OSError or FaceGraphError with the cause."""
        ...


@dataclass
class Dataset:
    """One row per input, with either its image or its embedding.

    `table` has the text columns `path`, `label`, `reason` and `note`. `reason` is empty for a row
    that goes on to be judged, and otherwise says why not; `note` gives the detail.
    """

    table: pd.DataFrame
    images: Images | None = None
    embeddings: np.ndarray | None = None  # (rows, d) as stored; may be a read-only memory map
    embedder: str | None = None  # where the embeddings came from, if the file says
    landmarks: np.ndarray | None = None  # (rows, 5, 2) x and y, NaN where the input gives none
    boxes: np.ndarray | None = None  # (rows, 4) x1, y1, x2, y2, NaN where the input gives none
