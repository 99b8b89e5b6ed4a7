"""How a folder's images vary around their centre, which tells junk from a person.

Photos of one person differ in many unrelated ways. Blurred faces, drawings or backgrounds differ in
a few, so what is left of them after the centre is taken out is correlated, with any embedder.
"""

import torch
from torch import Tensor

MOST = 40  # images of a folder that are compared
PRIOR = 3.0  # a folder counts as having this many more pairs, of the usual kind
TEXTURE = 8


def measure(z: Tensor, p: Tensor) -> Tensor:
    """(B, 4) from unit vectors (B, m, w) and their scores (B, m, 1): the sums of the squared and
    the absolute correlations, the number of near copies, and the degrees of freedom."""
    trusted = (p > 0.5).float()
    if z.shape[1] > MOST:
        first = trusted.argsort(dim=1, descending=True, stable=True)[:, :MOST]
        z, trusted = z.take_along_dim(first, 1), trusted.take_along_dim(first, 1)
    cosine = z @ z.mT
    along = cosine @ trusted
    along = along / (trusted.mT @ along).clamp(1e-6).sqrt()
    scale = trusted * (1 - along.square()).clamp(1e-3).rsqrt()
    pairs = (trusted * trusted.mT).triu(1)
    rest = ((cosine - along * along.mT) * scale * scale.mT).clamp(-1, 1) * pairs
    count = pairs.sum((1, 2), keepdim=True)
    off = (rest - rest.sum((1, 2), keepdim=True) / count.clamp(1)) * pairs
    sums = torch.stack([off.square(), off.abs(), (rest > 0.6).float()], -1).sum((1, 2))
    return torch.cat([sums, (count[:, 0] - trusted.sum(1)).clamp(0)], 1)


def usual(measures: Tensor) -> Tensor:
    """(2,) the mean squared and absolute correlation of the median folder."""
    enough = measures[measures[:, 3] > 1]
    if not len(enough):
        return measures.new_tensor([0.015, 0.1])
    return (enough[:, :2] / enough[:, 3:]).median(0).values.clamp(1e-4)


def describe(measures: Tensor, typical: Tensor) -> Tensor:
    """(B, TEXTURE) each folder's correlations, against the set's and as they are."""
    sums, copies, freedom = measures.split([2, 1, 1], 1)
    mean = (sums * (freedom > 0) + PRIOR * typical) / (freedom + PRIOR)
    ratio = (mean / typical).log().clamp(-2, 3) * mean.new_tensor([1, 2])
    sure = (freedom / (freedom + 20)).sqrt()
    level = (mean / mean.new_tensor([0.02, 0.1])).log().clamp(-3, 3) / 2
    return torch.cat([ratio, ratio * sure, level, sure, (copies / (freedom + PRIOR)).sqrt()], 1)
