"""Pairs of images that are far nearer than two photos of one person usually are."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from facegraph.core.device import fast_dtype
from facegraph.core.folders import PIECE, Batch, Folders
from facegraph.core.population import known_population
from facegraph.core.products import gram
from facegraph.core.search import Index
from facegraph.core.space import FEW, typical_cosine

USUAL = 0.4  # the distance between two photos of one person, with SFace and with dlib
ALIKE = 0.06  # two different photos are hardly ever nearer than this
NEIGHBOURS = 3  # links from each image, so that a thousand copies do not make a million pairs
IDENTICAL = 1e-3
WIDE = 128  # from this width on, a quarter of the coordinates tells most photos apart
LEEWAY = 5  # a pair that differs only in that quarter is about four times as far apart there
ROUNDING = 0.02  # more than bfloat16 can move a cosine

Cosines = tuple[np.ndarray, np.ndarray, Tensor]  # two arrays of input rows, and their cosines


class Pairs(NamedTuple):
    first: np.ndarray  # input rows
    second: np.ndarray
    distance: np.ndarray


class Nearness:
    """The distance is 1 - cosine around the mean face, in units that put strangers at 1."""

    def __init__(self, folders: Folders) -> None:
        self.unit, self.usual = 1.0, USUAL
        known = known_population(folders.embedder)
        if known and np.count_nonzero(folders.sizes) < FEW:
            self.mean = known.mean.to(folders.device)
            return
        sample = list(folders.sample(1024, each=16).batches())
        self.mean = _mean_face(sample)
        batches = [batch for batch in sample if batch.mask.shape[1] > 1]
        distances = [1 - _cosines(batch.x - self.mean, batch.mask) for batch in batches]
        if not distances:
            return
        # If most people's photos are all very near, that is the embedder's doing: no copies.
        near = torch.cat([(d < ALIKE).sum((1, 2)) for d in distances])
        further = torch.cat([(d < USUAL).sum((1, 2)) for d in distances]) - near
        if (near > 2 * further).float().mean() > 0.5:
            closest = torch.cat([d[d < ALIKE] for d in distances])
            self.unit = max(float(closest.median()) / USUAL, 1e-3)
        else:
            same = [typical_cosine((1 - d) * (d > ALIKE)) for d in distances]
            self.usual = min(float((1 - torch.cat(same).nanmedian()).nan_to_num(USUAL)), USUAL)

    def pairs(self, folders: Folders, within: float, sides: np.ndarray | None = None) -> Pairs:
        """Enough of each folder's pairs nearer than `within` to connect the images that are.

        With `sides`, a number for each input row, only pairs from two sides count.
        """
        huge = folders.sizes > PIECE
        found = [bytearray() for _ in Pairs._fields]  # small arrays would pin each batch's memory
        limit = 1 - within * self.unit

        def note(links: Cosines) -> None:
            i, j, cosine = links
            use = i != j if sides is None else sides[i] != sides[j]
            low, high = np.minimum(i, j)[use], np.maximum(i, j)[use]
            once = np.unique(low.astype(np.int64) << 32 | high, return_index=True)[1]
            distance = (1 - cosine.cpu().numpy()[use]) / self.unit
            for store, values in zip(found, (low, high, distance), strict=True):
                store += values[once].astype("f4" if values is distance else "i4").tobytes()

        small = folders.only(~huge & (folders.sizes > 1))
        worth_it = folders.width >= WIDE and len(small.rows) > folders.chunk
        if worth_it and LEEWAY * within < self.usual / 3:  # or most folders would have such a pair
            small = small.only(_near_in_a_quarter(small, LEEWAY * within * self.unit, sides))
        small.for_each(lambda batch: self._in_batch(batch, limit, sides), note, "Copies")
        for folder in np.flatnonzero(huge).tolist():
            for links in self._by_index(folders, folder, limit):
                note(links)
        return Pairs(*map(np.frombuffer, found, ("i4", "i4", "f4")))

    def _in_batch(self, batch: Batch, limit: float, sides: np.ndarray | None) -> Cosines:
        rough = fast_dtype(batch.x.device)
        x, side = batch.x.sub_(self.mean), None if sides is None else batch.spread(sides)
        cosine = _cosines(x, batch.mask, side, rough)
        if rough != torch.float32:  # it only tells which folders to measure exactly
            near = cosine.amax((1, 2)) > limit - ROUNDING
            cosine[near] = _cosines(x[near], batch.mask[near], side if side is None else side[near])
        b, i = (cosine.amax(2) > limit).nonzero().T
        own, width = cosine[b, i], cosine.shape[1]
        nearest = own.topk(min(NEIGHBOURS, width), sorted=False).indices
        # A link to the nearest earlier image connects any group that is near throughout.
        later = torch.arange(width, device=i.device) >= i[:, None]
        j = torch.cat([nearest, own.masked_fill(later, -1).argmax(1, keepdim=True)], 1)
        pair, k = (own.gather(1, j) > limit).nonzero().T
        sizes = batch.mask.sum(1)
        start = (sizes.cumsum(0) - sizes)[b[pair]]
        ends = (batch.rows[(start + place).cpu().numpy()] for place in (i[pair], j[pair, k]))
        return next(ends), next(ends), own[pair, j[pair, k]]

    def _by_index(self, folders: Folders, folder: int, limit: float) -> Iterator[Cosines]:
        rows = folders.members(folder)
        x = folders.load(rows).sub_(self.mean)
        normalize(x, dim=1, eps=1e-20, out=x)
        # Equal vectors lie side by side in a folder's order. They would all fall into one cell.
        step = torch.einsum("nd,nd->n", x[1:], x[:-1])
        repeats = np.r_[False, (step > 1 - IDENTICAL * self.unit).cpu().numpy()]
        yield rows[repeats], rows[np.roll(repeats, -1)], step[torch.from_numpy(repeats[1:])]
        rows, x = rows[~repeats], x[torch.from_numpy(~repeats)]
        cosine, near = Index(x, probes=2).nearest(x, NEIGHBOURS + 2)
        i, k = (cosine > limit).nonzero().T
        yield rows[i.cpu().numpy()], rows[near[i, k].cpu().numpy()], cosine[i, k]


def _mean_face(sample: list[Batch]) -> Tensor:
    sums = [(batch.x.sum(1), batch.mask.sum(1, keepdim=True)) for batch in sample]
    total, size = (torch.cat(part) for part in zip(*sums, strict=True))
    return (total / (size + 4)).sum(0) / (size / (size + 4)).sum()


def _near_in_a_quarter(folders: Folders, within: float, sides: np.ndarray | None) -> np.ndarray:
    """A mask of the folders that have so near a pair in a quarter of the coordinates.

    It takes the quarter that varies most. That is no proof against a pair which differs nowhere
    else, but with `LEEWAY` such a pair has to be contrived.
    """
    sample, width = folders.sample(1024, each=16), folders.width // 4
    variance = sample.load(sample.rows)[:, : 4 * width].var(0)
    start = width * int(variance.view(4, width).sum(1).argmax())
    columns, near = slice(start, start + width), np.zeros(len(folders), bool)
    mean, rough = _mean_face(list(sample.narrowed(columns).batches())), fast_dtype(folders.device)

    def look(batch: Batch) -> None:
        side = None if sides is None else batch.spread(sides)
        best = _cosines(batch.x.sub_(mean), batch.mask, side, rough).amax((1, 2))
        far = best < 1 - within - ROUNDING  # false for NaN, where a vector's quarter is all zero
        near[batch.folders] = ~far.cpu().numpy()

    folders.narrowed(columns).for_each(look, title="Copies")
    return near


def _cosines(
    x: Tensor, mask: Tensor, side: Tensor | None = None, dtype: torch.dtype = torch.float32
) -> Tensor:
    """(B, m, m) of centred vectors: 0 at padding, and -1 on the diagonal and within one side."""
    dots = gram(x, dtype)
    scale = dots.diagonal(dim1=1, dim2=2).clamp(1e-20).rsqrt() * mask
    cosine = dots.mul_(scale[..., None]).mul_(scale[:, None])
    cosine.diagonal(dim1=1, dim2=2).fill_(-1)
    return cosine if side is None else cosine.masked_fill_(side[..., None] == side[:, None], -1)
