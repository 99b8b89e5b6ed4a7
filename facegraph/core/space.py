"""Calibration: what a cosine means for this embedder and this data set, learnt without truth."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from facegraph.core.device import fast_dtype
from facegraph.core.features import Layout
from facegraph.core.folders import Folders
from facegraph.core.population import Population
from facegraph.core.products import product

SAMPLE = 6144  # images that stand for the whole set
FEW = 12  # below this many folders, a known embedder's statistics make up the number
WIDTH = 512  # wider embeddings keep their leading principal components
IDLE = 0.002  # axes that together hold less of the variance, as most of FaceNet's do, are left out
STANDINS = (96, 8)  # people, and photos of each, drawn from a known embedder's statistics
SUMMARY = Layout(same=1, spread=1, separation=1, borrowed=1, few_folders=1)


@dataclass
class Space:
    """Centred, mildly whitened coordinates, and the scale of similarities in them."""

    mean: Tensor  # (d,)
    basis: Tensor  # (d, w) principal directions, scaled
    views: Tensor  # (w, 3) weights of the coordinates: as they are, unwhitened, whitened further
    same: float = 1.0  # the typical cosine between two photos of one person
    spread: float = 1.0  # the standard deviation of cosines across folders
    lengths: Tensor | None = None  # (2, 3) mean and deviation of the log length in each view
    folders: int = 0  # how many real folders it was fitted on
    borrowed: bool = False  # whether a known embedder's statistics took part
    junk: Tensor | None = None  # (kinds, w) where a known embedder puts false detections

    def project(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Unit vectors (..., w), and their lengths (..., 1) before normalising."""
        y = product(x - self.mean, self.basis).float()
        length = y.norm(dim=-1, keepdim=True).clamp(1e-6)
        return y.div_(length), length

    def squares(self, z: Tensor) -> Tensor:
        """(..., 3) the squared length of z (..., w) in each view."""
        return torch.nn.functional.linear(z.square(), self.views.T.contiguous())

    def scaled(self, cosine: Tensor) -> Tensor:
        """Cosines (..., k) as (..., 2k): against one person's photos, and against strangers."""
        return torch.cat([cosine / self.same, cosine / (5 * self.spread)], -1)

    def summary(self) -> Tensor:
        """(SUMMARY,) how far the embedder separates people, and how much that rests on."""
        values = {
            "same": self.same,
            "spread": 5 * self.spread,
            "separation": min(self.same / self.spread / 5, 3),
            "borrowed": self.borrowed,
            "few_folders": 3 / (2 + self.folders),
        }
        return self.mean.new_tensor([values[name] for name in SUMMARY.columns])


def calibrate(
    folders: Folders, known: Population | None = None, *, exact: bool = False
) -> Space | None:
    """Fit a space to samples of the folders. None if there are no two people to compare.

    With `exact`, it projects in float32 even where bfloat16 is faster.
    """
    real = int(np.count_nonzero(folders.sizes))
    borrowed = known is not None and real < FEW
    if real < (1 if borrowed else 2):
        return None

    def sample(each: int) -> list[tuple[Tensor, Tensor]]:
        parts = [(batch.x, batch.mask) for batch in folders.sample(SAMPLE, each).batches()]
        if known and borrowed:
            x = known.draw(*STANDINS, torch.Generator().manual_seed(0)).to(folders.device)
            parts.append((x, x.new_ones(x.shape[:2], dtype=torch.bool)))
        return parts

    # The axes want as many people as possible, or they would favour those in the sample. The
    # scales want whole folders, so that even a noisy one shows pairs of its person.
    whole = sample(each=64)
    space = _axes(sample(each=4) if len(folders.rows) > SAMPLE else whole)
    space.folders, space.borrowed = min(real, SAMPLE), borrowed
    _measure_scales(space, whole)
    if known and len(known.junk):
        space.junk = space.project(known.junk.to(folders.device))[0]
    if not exact:
        space.basis = space.basis.to(fast_dtype(folders.device))
    return space


def _axes(sample: list[tuple[Tensor, Tensor]]) -> Space:
    """The mean face, and the principal directions, scaled to whiten mildly."""
    sizes = torch.cat([mask.sum(1) for _, mask in sample])
    x = torch.cat([x[mask] for x, mask in sample])
    weight = (1 / (sizes + 4)).repeat_interleave(sizes)[:, None]  # a large folder must not rule
    weight /= weight.sum()
    mean = weight[:, 0] @ x
    centred = x.sub_(mean).mul_(weight.sqrt())
    unit = centred.norm().clamp(1e-7)  # vectors far from the origin differ by very little
    centred /= unit
    variance, directions = torch.linalg.eigh(
        centred.T @ centred + 1e-9 * mean.new_ones(len(mean)).diag()
    )
    variance, directions = variance[-WIDTH:].clamp(1e-9), directions[:, -WIDTH:]
    # Whiten less where there are few people: their own differences would be flattened.
    typical = (variance.sum() / variance.sqrt().sum()) ** 2
    floor = typical * (0.7 + 0.5 * min(len(variance), 256) / len(sizes))
    if len(x) > 4 * len(variance) > 512:
        idle = int((variance.cumsum(0) < IDLE).sum()) // 16 * 16
        variance, directions = variance[idle:], directions[:, idle:]
    gain = 1 / (variance + floor)
    views = torch.stack([gain / gain, 1 / gain, (variance + floor) / (variance + floor / 4)], 1)
    views /= ((variance * gain) @ views) / (variance * gain).sum()
    return Space(mean, directions * gain.sqrt() / unit, views.clamp(1e-6))


def _measure_scales(space: Space, sample: list[tuple[Tensor, Tensor]]) -> None:
    """Fill in `same`, `spread` and `lengths`."""
    units, logs, same = [], [], []
    for x, mask in sample:
        z, length = space.project(x)
        z *= mask[..., None]
        same.append(typical_cosine(z @ z.mT)[mask.sum(1) > 1])
        units.append(z[mask])
        logs.append((length * space.squares(z).sqrt())[mask].clamp(1e-6).log())
    z, log = torch.cat(units), torch.cat(logs)
    sizes = torch.cat([mask.sum(1) for _, mask in sample])
    some = slice(None, None, -(-len(z) // 384))
    folder = torch.arange(len(sizes), device=z.device).repeat_interleave(sizes)[some]
    across = (z[some] @ z[some].T)[folder[:, None] != folder]
    space.spread = float(across.square().mean().sqrt().nan_to_num(0.1).clamp(0.02))
    space.same = float(torch.cat([*same, z.new_tensor([0.5])]).nanmedian().clamp(0.15))
    space.lengths = torch.stack([log.mean(0), log.std(0).clamp(1e-3)])


def typical_cosine(cosines: Tensor) -> Tensor:
    """(B,) the cosine between two photos of one person, from all of a folder's (B, m, m)."""
    cosine = cosines.clamp(0)
    cosine.diagonal(dim1=1, dim2=2).zero_()
    vote = cosine.square().square()  # pairs of one person outvote the many strangers
    return (vote * cosine).sum((1, 2)) / vote.sum((1, 2))
