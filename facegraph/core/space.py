"""Calibration: what a cosine means for this embedder and this data set, learnt without truth."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from facegraph.core.device import fast_dtype
from facegraph.core.folders import Batch, Folders
from facegraph.core.population import Population

SAMPLE = 6144  # images that stand for the whole set
FEW = 12  # below this many folders, a known embedder's statistics make up the number
WIDTH = 512  # wider embeddings keep their leading principal components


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
        y = ((x - self.mean).to(self.basis.dtype) @ self.basis).float()
        length = y.norm(dim=-1, keepdim=True).clamp(1e-6)
        return y.div_(length), length

    def scaled(self, cosine: Tensor) -> Tensor:
        """Cosines (..., k) as (..., 2k): against one person's photos, and against strangers."""
        return torch.cat([cosine / self.same, cosine / (5 * self.spread)], -1)

    def summary(self) -> Tensor:
        """(5,) how far the embedder separates people, and how much that rests on."""
        parts = [self.same, 5 * self.spread, min(self.same / self.spread / 5, 3), self.borrowed]
        return self.mean.new_tensor([*parts, 3 / (2 + self.folders)])


def calibrate(
    sample: Folders, known: Population | None = None, *, exact: bool = False
) -> Space | None:
    """Fit a space to a sample of folders. None if there are no two people to compare."""
    groups = [(batch.x, batch.mask) for batch in sample.batches()]
    real = sum(len(x) for x, _ in groups)
    borrowed = known is not None and real < FEW
    if known and borrowed:
        x = known.draw(96, 8, torch.Generator().manual_seed(0)).to(sample.device)
        groups.append((x, x.new_ones(x.shape[:2], dtype=torch.bool)))
    elif real < 2:
        return None

    sizes = torch.cat([mask.sum(1) for _, mask in groups])
    x = torch.cat([x[mask] for x, mask in groups])
    weight = (1 / (sizes + 4)).repeat_interleave(sizes)[:, None]  # a large folder must not rule
    weight /= weight.sum()
    mean = (weight * x).sum(0)
    centred = (x - mean) * weight.sqrt()
    variance, directions = torch.linalg.eigh(
        centred.T @ centred + 1e-12 * mean.new_ones(len(mean)).diag()
    )
    variance, directions = variance[-WIDTH:].clamp(0), directions[:, -WIDTH:]
    # Whiten less where there are few people: their own differences would be flattened.
    typical = (variance.sqrt().sum() ** -2 * variance.sum() ** 2).clamp(1e-9)
    floor = typical * (0.7 + 0.5 * min(len(variance), 256) / len(sizes))
    gain = 1 / (variance + floor)
    views = torch.stack([gain / gain, 1 / gain, (variance + floor) / (variance + floor / 4)], 1)
    views /= ((variance * gain) @ views).clamp(1e-9) / (variance * gain).sum().clamp(1e-9)
    space = Space(mean, directions * gain.sqrt(), views.clamp(1e-6), 1, 1, None, real, borrowed)

    units, logs, same = [], [], []
    for x, mask in groups:
        z, length = space.project(x)
        z *= mask[..., None]
        cosine = (z @ z.mT).clamp(0)
        cosine.diagonal(dim1=1, dim2=2).zero_()
        vote = cosine.square().square()  # pairs of one person outvote the many strangers
        same.append(((vote * cosine).sum((1, 2)) / vote.sum((1, 2)))[mask.sum(1) > 1])
        units.append(z[mask])
        logs.append((length * (z.square() @ space.views).sqrt())[mask].clamp(1e-6).log())
    z, log = torch.cat(units), torch.cat(logs)
    some = slice(None, None, -(-len(z) // 384))
    folder = torch.arange(len(sizes), device=z.device).repeat_interleave(sizes)[some]
    across = (z[some] @ z[some].T)[folder[:, None] != folder]
    space.spread = float(across.square().mean().sqrt().nan_to_num(0.1).clamp(0.02))
    space.same = float(torch.cat([*same, z.new_tensor([0.5])]).nanmedian().clamp(0.15))
    space.lengths = torch.stack([log.mean(0), log.std(0).clamp(1e-3)])
    if known and len(known.junk):
        space.junk = space.project(known.junk.to(z.device))[0]
    if not exact:
        space.basis = space.basis.to(fast_dtype(sample.device))
    return space


class Centres:
    """Each folder's person: a running, weighted sum of its images in a space."""

    def __init__(self, space: Space, count: int) -> None:
        self.space = space
        self.total = space.mean.new_zeros(count, space.basis.shape[1])
        self.mass = space.mean.new_zeros(count, 2)  # sums of the weights and of their squares

    def add(self, batch: Batch, z: Tensor, weight: Tensor) -> None:
        """Add the images z (B, m, w) with weights (B, m)."""
        folders = torch.from_numpy(batch.folders).to(z.device)
        self.total[folders] += (weight[:, None] @ z)[:, 0]
        self.mass[folders] += torch.stack([weight.sum(1), weight.square().sum(1)], 1)

    def reweigh(self, folders: Tensor, z: Tensor, old: Tensor, new: Tensor) -> None:
        """Change the weights (n,) of images z (n, w) that were added to these folders."""
        self.total.index_add_(0, folders, (new - old)[:, None] * z)
        self.mass.index_add_(0, folders, torch.stack([new - old, new.square() - old.square()], 1))

    def copy(self) -> "Centres":
        other = Centres(self.space, 0)
        other.total, other.mass = self.total.clone(), self.mass.clone()
        return other

    def unit(self, folders: Tensor) -> Tensor:
        return normalize(self.total[folders], dim=-1)

    def traits(self) -> Tensor:
        """(folders, 3): two measures of size, and the mean cosine between members."""
        mass, squares = self.mass.T
        pairs = (mass.square() - squares).clamp(0)
        within = self.total.norm(dim=1).square() - squares
        tight = (within + 0.2 * self.space.same) / (pairs + 0.2) / self.space.same
        return torch.stack([mass.clamp(max=200).log1p() / 3, 1 / mass.clamp(1), tight], 1)
