"""Nearest neighbours by inner product: exact among few keys, a faiss index among many."""

import sys
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from facegraph.core.device import fast_dtype, only_float32
from facegraph.core.products import product
from facegraph.core.ranking import top

EXACT = 8192  # up to this many keys, one matrix product beats any index
SCANNED = 150_000  # up to this many, reading every key's 4-bit code beats choosing cells to read
MOST_PROBES = 400  # a fifth of the cells, or this many, hold 98% of the true matches
SKETCH = 192  # wide vectors are compared by their last axes first, which vary most in a `Space`
SPARE = 4  # how many more keys than were asked for the index shortlists
HALF = 2**24  # from this many numbers on, keys are held in float16


def room_for_keys(count: int, width: int, device: torch.device) -> Tensor:
    """Zeros, to fill with the unit vectors that an `Index` will search."""
    half = count * width >= HALF and not only_float32()
    return torch.zeros(count, width, dtype=torch.float16 if half else torch.float32, device=device)


def _faiss_index(keys: Tensor, axes: int, probes: int | None) -> Any:
    """An index of the keys' last axes, or None where torch has to search."""
    scan = probes is None and len(keys) <= SCANNED
    if sys.platform == "darwin" or not find_spec("faiss"):  # on macOS the two OpenMPs crash
        return None
    import faiss

    if keys.is_cuda and (scan or not faiss.get_num_gpus()):
        return None
    cells, width = int(2 * len(keys) ** 0.5), axes + -axes % 4
    codes = "Flat" if keys.is_cuda else f"PQ{width // (4 if width > 128 else 2)}x4fs"
    recipe = codes if scan else f"IVF{cells},{codes}"
    index: Any = faiss.index_factory(width, recipe, faiss.METRIC_INNER_PRODUCT)
    if not scan:
        index.nprobe = probes or min(cells // 5, MOST_PROBES)
        index.cp.niter, index.cp.min_points_per_centroid = 5, 1
    if keys.is_cuda:
        index = faiss.index_cpu_to_gpu(faiss.StandardGpuResources(), keys.device.index, index)
    else:
        index.pq.cp.niter, index.pq.cp.max_points_per_centroid = 8, 64
    index.train(_even(keys[:: 1 + len(keys) // (40 * cells), -axes:]))
    for part in keys.split(16_384):
        index.add(_even(part[:, -axes:]))
    return index


def _even(x: Tensor) -> Any:
    """As an array whose width the quantiser can divide."""
    return (pad(x, (0, -x.shape[1] % 4)) if x.shape[1] % 4 else x).float().cpu().numpy()


class Index:
    """Unit or zero vectors (n, w) in a `Space`, of any float type, to search by cosine.

    To find only near-copies, in any coordinates, give a few `probes`: the cells that are read.
    The keys are not copied. After changing a few of them, call `refresh`.
    """

    def __init__(self, keys: Tensor, probes: int | None = None, *, exact: bool = False) -> None:
        self.keys, width = keys, keys.shape[1]
        large = len(keys) > EXACT and not exact
        costly = large or (len(keys) > 4 * SKETCH and fast_dtype(keys.device) == torch.float32)
        may_sketch = not (exact or probes or keys.is_cuda) and width > 1.5 * SKETCH
        self.axes = SKETCH if costly and may_sketch else width
        self.faiss = _faiss_index(keys, self.axes, probes) if large else None
        self.refresh()

    def refresh(self) -> None:
        if self.faiss is None:
            self.units = self.keys[:, -self.axes :].to(fast_dtype(self.keys.device)).contiguous()

    def nearest(self, queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
        """The cosines and numbers (n, k) of the keys nearest to these unit vectors, best first.

        Both are -1 where no key is left.
        """
        room = 2**28 if queries.is_cuda else 2**21  # scores held at a time
        scored = len(self.keys) if self.faiss is None else 2048
        step = max(256, room // scored)
        parts = [self._search(part, k) for part in queries.split(step)]
        return torch.cat([part[0] for part in parts]), torch.cat([part[1] for part in parts])

    def _search(self, queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
        if self.faiss is not None:
            shortlist = self.faiss.search(_even(queries[:, -self.axes :]), k + SPARE)[1]
            near = torch.from_numpy(shortlist).to(queries.device)
        else:
            scores = product(queries[:, -self.axes :], self.units.T)
            if self.axes == self.keys.shape[1]:
                return top(scores, k)
            near = top(scores, k + SPARE)[1]
        # Codes and sketches are coarse, so they only shortlist, and whole vectors rank.
        step = 2048 if queries.is_cuda else 64  # on a CPU, their keys then stay in the cache
        cosine = torch.cat(list(map(self._dots, queries.split(step), near.clamp(0).split(step))))
        cosine, places = top(cosine.masked_fill(near < 0, -1), k)
        return cosine, near.gather(1, places)

    def _dots(self, queries: Tensor, near: Tensor) -> Tensor:
        keys = self.keys.index_select(0, near.flatten()).unflatten(0, near.shape)
        return (queries[:, None] @ keys.float().mT)[:, 0]
