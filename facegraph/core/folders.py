"""Embeddings grouped by label and streamed in batches: what every method scores."""

import mmap
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from tqdm.auto import tqdm

CHUNK = 4096  # images held at a time on the CPU; a GPU takes GPU_CHUNK
GPU_CHUNK = 262_144
PIECE = 1024  # a larger folder is scored in pieces, so no step is quadratic in its size


class Batch(NamedTuple):
    """B folders of similar size, padded to m images each."""

    x: Tensor  # (B, m, d) unit vectors in float32; padding is zero
    mask: Tensor  # (B, m) true at the real images
    rows: np.ndarray  # the input row of each image in x[mask]
    folders: np.ndarray  # (B,) folder numbers; the pieces of a huge folder share one


class Scores(NamedTuple):
    """A method's verdict."""

    image: np.ndarray  # (input rows,) probability of showing the folder's person; kept above 0.5
    garbage: np.ndarray  # (folders,) probability of a garbage class; dropped whole above 0.5


class Folders:
    """The usable rows of `vectors`, by folder, in an order that depends only on their content.

    `vectors` is (n, d), of any float type and length, and may be a memory map: it is only read,
    a chunk at a time. `codes` gives each row's folder number from 0, or -1 to leave it out.
    """

    def __init__(
        self,
        vectors: np.ndarray,
        codes: np.ndarray,
        *,
        embedder: str | None = None,
        device: torch.device | None = None,
        progress: bool = False,
    ) -> None:
        self.vectors, self.codes = vectors, codes
        self.embedder, self.progress = embedder, progress
        self.device = device or torch.device("cpu")
        self.chunk = GPU_CHUNK if self.device.type == "cuda" else CHUNK
        self.width = vectors.shape[1]
        direction = torch.randn(self.width, generator=torch.Generator().manual_seed(0))
        direction = direction.to(self.device)
        key = np.empty(len(vectors), np.float32)
        for start in range(0, len(vectors), self.chunk):
            part = slice(start, start + self.chunk)
            key[part] = (self.load(part) * direction).sum(1).cpu().numpy()
        self.valid = np.isfinite(key)  # false for NaN, infinite and all-zero vectors
        rows = np.flatnonzero(self.valid & (codes >= 0))
        self.rows = rows[np.lexsort((key[rows], codes[rows]))]
        self.sizes = np.bincount(codes[rows], minlength=codes.max(initial=-1) + 1)
        self.starts = np.cumsum(self.sizes) - self.sizes

    def __len__(self) -> int:
        return len(self.sizes)

    def members(self, folder: int) -> np.ndarray:
        """The input rows of one folder."""
        return self.rows[self.starts[folder] : self.starts[folder] + self.sizes[folder]]

    def load(self, rows: np.ndarray | slice) -> Tensor:
        """A copy of these input rows as unit vectors in float32, on the device."""
        x = torch.from_numpy(np.require(self.vectors[rows], requirements="CW"))
        if isinstance(self.vectors, np.memmap) and self.vectors.mode == "r":
            self.vectors._mmap.madvise(mmap.MADV_DONTNEED)  # type: ignore[attr-defined]
        x = x.to(self.device, torch.float32)
        return x / x.norm(dim=-1, keepdim=True)

    def batches(self, title: str = "Scoring") -> Iterator[Batch]:
        """Every usable image once, folders of similar size together."""
        pieces = [
            (folder, self.members(folder)[i::count])
            for folder, count in enumerate(-(-self.sizes // PIECE))
            for i in range(count)
        ]
        pieces.sort(key=lambda piece: -len(piece[1]))
        with tqdm(total=len(self.rows), desc=title, unit="img", disable=not self.progress) as bar:
            start = 0
            while start < len(pieces):
                stop = start + max(1, self.chunk // len(pieces[start][1]))
                folders, members = zip(*pieces[start:stop], strict=True)
                sizes = torch.tensor([len(rows) for rows in members], device=self.device)
                mask = torch.arange(len(members[0]), device=self.device) < sizes[:, None]
                rows = np.concatenate(members)
                x = torch.zeros(*mask.shape, self.width, device=self.device)
                x[mask] = self.load(rows)
                yield Batch(x, mask, rows, np.array(folders))
                bar.update(len(rows))
                start = stop


Method = Callable[[Folders], Scores]
