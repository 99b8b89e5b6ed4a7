"""Embeddings grouped by label and streamed in batches: what every method scores."""

import copy
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from tqdm.auto import tqdm

from facegraph import memory
from facegraph.arrays import read_rows, release, set_aside, slices, stable_order, tally
from facegraph.core.parallel import for_each
from facegraph.progress import progress_bar

CHUNK = 4096  # images held at a time on the CPU; a GPU takes up to GPU_CHUNK
GPU_CHUNK = 262_144
PIECE = 1024  # a larger folder is scored in pieces, so no step is quadratic in its size
LEAST = 3  # different images that a folder needs before it can be judged


class Batch(NamedTuple):
    """B folders of similar size, padded to m images each."""

    x: Tensor  # (B, m, d) unit vectors in float32; padding is zero
    mask: Tensor  # (B, m) true at the real images
    rows: np.ndarray  # the input row of each image in x[mask]
    folders: np.ndarray  # (B,) folder numbers; the pieces of a huge folder share one

    def spread(self, values: np.ndarray) -> Tensor:
        """A value for each input row, laid out as (B, m) on the device, with zero as padding."""
        own = torch.from_numpy(values[self.rows]).to(self.mask.device)
        return own.new_zeros(self.mask.shape).masked_scatter_(self.mask, own)

    def collect(self, values: Tensor) -> np.ndarray:
        """The reverse of `spread`: from (B, m) to a value for each of `rows`."""
        return values[self.mask].cpu().numpy()


class Scores(NamedTuple):
    """A method's verdict."""

    image: np.ndarray  # (input rows,) probability of showing the folder's person; kept above 0.5
    garbage: np.ndarray  # (folders,) probability of a garbage class; dropped whole above 0.5


class Folders:
    """The usable rows of `vectors`, by folder, in an order that depends only on their content.

    `vectors` is (n, d), of any float type and length, and may be a memory map: it is only read,
    a chunk at a time. `codes` gives each row's folder number from 0, or -1 to leave it out.
    There are `count` folders, or as many as the codes need.
    """

    def __init__(
        self,
        vectors: np.ndarray,
        codes: np.ndarray,
        *,
        embedder: str | None = None,
        device: torch.device | None = None,
        progress: bool = False,
        count: int | None = None,
    ) -> None:
        self.vectors = vectors
        self.embedder, self.progress = embedder, progress
        self.device = device or torch.device("cpu")
        self.width = vectors.shape[1]
        free = torch.cuda.mem_get_info(self.device)[0] if self.device.type == "cuda" else 0
        self.chunk = min(max(CHUNK, free // 100_000), GPU_CHUNK)
        parts = list(slices(len(vectors), self.chunk))
        self._resident = None  # a GPU with room holds all the vectors, which then travel once
        kind = vectors.dtype.str[1:]  # torch lacks some of numpy's types, and byte orders
        self._kind = np.dtype(kind if kind in ("f2", "f4") else "f4" if kind[1:] == "1" else "f8")
        if vectors.size * self._kind.itemsize < free // 5:
            self._resident = torch.cat([self._read(part) for part in parts or [slice(0)]])
        direction = torch.randn(self.width, generator=torch.Generator().manual_seed(0))
        direction = direction.to(self.device)
        key = np.empty(len(vectors), np.float32)

        def find_keys(part: slice) -> None:
            key[part] = self.load(part).mul_(direction).sum(1).cpu().numpy()

        for_each(parts, find_keys, device=self.device)
        self._count = codes.max(initial=-1) + 1 if count is None else count
        valid = np.isfinite(key)  # false for NaN, infinite and all-zero vectors
        bits = key.view(np.int32)
        bits ^= (bits >> 31) & (2**31 - 1)  # these sort as the floats do
        order = stable_order(bits).astype(np.int32)
        self._by_content = set_aside(order[valid[order]])
        self._file(codes)

    def _file(self, codes: np.ndarray) -> None:
        """Deal the rows out to their folders, a part at a time, which takes no room to sort in."""
        self.codes, order = codes, self._by_content
        self.sizes = self.count(order)
        self.starts = np.cumsum(self.sizes) - self.sizes
        self.rows, free = np.empty(self.sizes.sum(), np.int32), self.starts.copy()
        for part in slices(len(order)):
            rows = order[part][codes[order[part]] >= 0]
            rows = rows[stable_order(codes[rows])]
            own, dealt = codes[rows], self.count(rows)
            turn = np.arange(len(rows)) - (dealt.cumsum() - dealt)[own]  # 0, 1... in each folder
            self.rows[free[own] + turn] = rows
            free += dealt
        release(order)

    def _hold(self, rows: np.ndarray) -> None:
        self.rows = rows
        self.sizes = self.count(rows)
        self.starts = np.cumsum(self.sizes) - self.sizes

    def count(self, rows: np.ndarray) -> np.ndarray:
        """How many of these input rows (numbers or a mask) each folder has."""
        if rows.dtype == bool:
            found = (self.codes[part][rows[part]] for part in slices(len(rows)))
        else:
            found = (self.codes[rows[part]] for part in slices(len(rows)))
        return sum((tally(codes, self._count) for codes in found), np.zeros(self._count, np.int64))

    def subset(self, rows: np.ndarray) -> "Folders":
        """The same folders with only these of `self.rows`, given in that order."""
        other = copy.copy(self)
        other._hold(rows)
        return other

    def where(self, rows: np.ndarray) -> "Folders":
        """The same folders with only the input rows that this mask marks."""
        return self.subset(self.rows[rows[self.rows]])

    def without(self, rows: np.ndarray) -> "Folders":
        """The same folders, less these input rows."""
        staying = np.ones(len(self.codes), bool)
        staying[rows] = False
        return self.where(staying) if len(rows) else self

    def only(self, folders: np.ndarray) -> "Folders":
        """The folders that this mask marks. The others keep their numbers, and are empty."""
        everyone = folders[self.sizes > 0].all()
        return self.subset(self.rows if everyone else self.rows[folders.repeat(self.sizes)])

    def refiled(self, codes: np.ndarray) -> "Folders":
        """The same vectors under other folder numbers."""
        other = copy.copy(self)
        other._file(codes)
        return other

    def narrowed(self, columns: slice) -> "Folders":
        """The same folders with only these coordinates of each vector."""
        other = copy.copy(self)
        other.vectors = self.vectors[:, columns]
        other.width = other.vectors.shape[1]
        other._resident = None if self._resident is None else self._resident[:, columns]
        return other

    def sample(self, images: int, each: int = 64) -> "Folders":
        """About this many images: all if they fit, else up to `each` of evenly spaced folders.

        Where there are few folders, each gives more.
        """
        rows = self.rows
        if len(rows) > images or self.sizes.max(initial=0) > PIECE:
            used = np.flatnonzero(self.sizes)
            taken = np.minimum(self.sizes[used], min(max(each, images // len(used)), PIECE))
            count = min(len(used), int(images / taken.mean()))
            places = [
                self.starts[used[i]] + np.arange(taken[i]) * self.sizes[used[i]] // taken[i]
                for i in np.linspace(0, len(used) - 1, count).astype(int)
            ]
            rows = rows[np.concatenate(places)]
        other = self.subset(rows)
        other.progress = False
        return other

    def __len__(self) -> int:
        return len(self.sizes)

    def members(self, folder: int) -> np.ndarray:
        """The input rows of one folder."""
        return self.rows[self.starts[folder] : self.starts[folder] + self.sizes[folder]]

    def _read(self, rows: np.ndarray | slice) -> Tensor:
        x = np.require(read_rows(self.vectors, rows), self._kind, ["C", "W"])
        return torch.from_numpy(x).to(self.device)

    def load(self, rows: np.ndarray | slice) -> Tensor:
        """A copy of these input rows as unit vectors in float32, on the device."""
        x = self._read(rows) if self._resident is None else self._resident[rows]
        unit = x.to(torch.float32, copy=isinstance(rows, slice))  # only a slice is not a copy yet
        length = unit.norm(dim=-1, keepdim=True)
        if not ((length > 1e-15) & (length < 1e15)).all():  # their squares leave float32's range
            unit = (x / x.abs().amax(-1, keepdim=True).double()).float()
            length = unit.norm(dim=-1, keepdim=True)
        return unit.div_(length)

    def _plan(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """The folders of each batch, their sizes and their rows."""
        order = np.argsort(-self.sizes, kind="stable")[: np.count_nonzero(self.sizes)]
        falling = -self.sizes[order]
        start = np.searchsorted(falling, -PIECE)
        for folder in order[:start]:
            count = -(-self.sizes[folder] // PIECE)
            for rows in (self.members(folder)[i::count] for i in range(count)):
                yield np.array([folder]), np.array([len(rows)]), rows
        while start < len(order):
            most = -falling[start]
            stop = min(start + self.chunk // most, np.searchsorted(falling, -0.6 * most))
            folders, sizes = order[start:stop], -falling[start:stop]
            places = self.starts[folders, None] + np.arange(most)
            yield folders, sizes, self.rows[places[np.arange(most) < sizes[:, None]]]
            start = stop

    def bar(self, title: str, images: int) -> tqdm:
        show = self.progress and images > 0
        return progress_bar(title=title, show=show, total=images, unit="img", leave=False)

    def _batch(self, folders: np.ndarray, sizes: np.ndarray, rows: np.ndarray) -> Batch:
        real = np.arange(sizes[0]) < sizes[:, None]
        padded = np.full(real.shape, rows[0])
        padded[real] = rows
        mask = torch.from_numpy(real).to(self.device)
        x = self.load(padded.ravel()).view(*real.shape, -1)
        if not real.all():
            x[~mask] = 0
        return Batch(x, mask, rows.astype(np.int64), folders)

    def _counted_plan(self, title: str) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        with self.bar(title, len(self.rows)) as bar:
            for folders, sizes, rows in self._plan():
                yield folders, sizes, rows
                bar.update(len(rows))

    def batches(self, title: str = "Scoring") -> Iterator[Batch]:
        """Every usable image once, folders of similar size together."""
        return (self._batch(*planned) for planned in self._counted_plan(title))

    def for_each[Done](
        self,
        work: Callable[[Batch], Done],
        then: Callable[[Done], object] = lambda done: None,
        title: str = "Scoring",
    ) -> None:
        """`then(work(batch))` for each of the `batches`. `work` runs on several at a time."""
        memory.give_back(len(self.rows))
        plan = self._counted_plan(title)
        for_each(plan, lambda planned: work(self._batch(*planned)), then, device=self.device)


Method = Callable[[Folders], Scores]
