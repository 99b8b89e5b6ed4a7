"""Nearest neighbours by inner product: exact among few keys, a faiss index among many."""

import sys
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from facegraph.core.device import fast_dtype

EXACT = 8192  # up to this many keys, one matrix product beats any index
STRIDE = 16


def top(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The k largest of each row and their columns; -1 for both where there are fewer than k."""
    n, width = scores.shape
    if width > 2 * STRIDE * k:
        # A maximum is far cheaper than a sort, and the best k lie in the k groups with the best.
        groups = width // STRIDE
        steps = torch.arange(0, groups * STRIDE, groups, device=scores.device)
        peaks = scores[:, : groups * STRIDE].unflatten(1, (STRIDE, groups)).amax(1)
        best = peaks.float().topk(k, dim=1, sorted=False).indices
        rest = torch.arange(groups * STRIDE, width, device=scores.device).expand(n, -1)
        columns = torch.cat([(best[..., None] + steps).flatten(1), rest], 1)
        values, places = scores.gather(1, columns).float().topk(k, dim=1)
        return values, columns.gather(1, places)
    values, columns = scores.float().topk(min(k, width), dim=1)
    missing = (0, k - values.shape[1])
    return pad(values, missing, value=-1), pad(columns, missing, value=-1)


def _inverted_index(keys: Tensor, probes: int) -> Any:
    """A faiss index of the keys, or None where torch has to search."""
    if sys.platform == "darwin" or not find_spec("faiss"):  # on macOS the two OpenMPs crash
        return None
    import faiss

    if keys.is_cuda and not faiss.get_num_gpus():
        return None
    x = _even(keys)
    lists, width = int(2 * len(x) ** 0.5), x.shape[1]
    codes = "Flat" if keys.is_cuda else f"PQ{width // (4 if width > 256 else 2)}x4fs"
    index: Any = faiss.index_factory(width, f"IVF{lists},{codes}", faiss.METRIC_INNER_PRODUCT)
    index.nprobe, index.cp.niter, index.cp.min_points_per_centroid = probes, 5, 1
    if keys.is_cuda:
        index = faiss.index_cpu_to_gpu(faiss.StandardGpuResources(), keys.device.index, index)
    else:
        index.pq.cp.niter, index.pq.cp.max_points_per_centroid = 8, 64
    index.train(x[:: 1 + len(x) // (40 * lists)])
    index.add(x)
    return index


def _even(x: Tensor) -> Any:
    """As an array whose width the quantiser can divide."""
    return (pad(x, (0, -x.shape[1] % 4)) if x.shape[1] % 4 else x).float().cpu().numpy()


class Index:
    """Unit vectors (n, w) to search. Among many, only `probes` cells of the index are read."""

    def __init__(self, keys: Tensor, probes: int = 64, *, exact: bool = False) -> None:
        large = len(keys) > EXACT and not exact
        self.inverted = _inverted_index(keys, probes) if large else None
        self.keys = keys.to(fast_dtype(keys.device))

    def nearest(self, queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
        """The cosines and numbers (n, k) of the nearest keys, best first; -1 where none is left."""
        room = 2**28 if queries.is_cuda else 2**22  # scores held at a time
        step = 1024 if self.inverted else max(128, room // len(self.keys))
        parts = [self._search(part, k) for part in queries.split(step)]
        return torch.cat([part[0] for part in parts]), torch.cat([part[1] for part in parts])

    def _search(self, queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
        fast = queries.to(self.keys.dtype)
        if self.inverted is None:
            return top(fast @ self.keys.T, k)
        # The index only shortlists, since its codes are coarse.
        near = torch.from_numpy(self.inverted.search(_even(queries), 2 * k)[1]).to(fast.device)
        keys = self.keys.index_select(0, near.clamp(0).flatten()).unflatten(0, near.shape)
        cosine, places = top((fast[:, None] @ keys.mT)[:, 0].masked_fill(near < 0, -1), k)
        return cosine, near.gather(1, places)
