"""The default's local network and garbage head: they judge by the rest of the data set.

A doubtful image, or a folder's centre, is set among its nearest images and centres in other
folders. Those tell a hard photo from a stranger, a flip from a look-alike, and junk from a person.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from facegraph.core.default.first_look import CONTEXT, HIDDEN, Graphs, State, mlp
from facegraph.core.search import Index, top
from facegraph.core.space import Centres

IMAGES = 16
RIVALS = 6
AROUND = 6 * 11 + 5 * 7 + 3 + 8 + 10
CROWD = 384  # sampled images that show how strangers score against a direction


def doubtful(logit: Tensor) -> Tensor:
    """Which first logits get a second look. A hard photo can look much like a stranger's."""
    return (logit > -6) & (logit < 4)


class Reference(NamedTuple):
    """The sample's images, with what the first look made of them."""

    z: Tensor  # (r, w)
    folder: Tensor  # (r,)
    traits: Tensor  # (r, 4) score, two kinds of length, cosine to its own folder's centre
    coverage: float  # its share of the whole set

    @classmethod
    def of(cls, graphs: list[Graphs], states: list[State], coverage: float) -> "Reference":
        parts = []
        for g, state in zip(graphs, states, strict=True):
            mask, p = g.batch.mask, state.p.detach()
            folder = torch.from_numpy(g.batch.folders).to(mask.device)[:, None].expand_as(mask)
            traits = torch.cat([p, g.shape[..., 4:] / 2, g.evidence(p, p)[..., :1]], -1)
            parts.append((g.z[mask], folder[mask], traits[mask]))
        z, folder, traits = (torch.cat(part) for part in zip(*parts, strict=True))
        return cls(z, folder, traits, coverage)


class Surroundings:
    """Describes the nearest things in other folders to any direction."""

    def __init__(self, reference: Reference, centres: Centres, suspicion: Tensor) -> None:
        self.reference, self.centres, self.space = reference, centres, centres.space
        self.images = reference.z.to(self.space.basis.dtype)
        self.index = Index(normalize(centres.total))
        self.folder_traits = torch.cat([centres.traits(), suspicion.sigmoid()[:, None]], 1)
        # A poor photo resembles other poor photos, and those are near nobody's centre.
        cosine, near = self.index.nearest(reference.z, 2)
        rival = cosine.masked_fill(near == reference.folder[:, None], 0).amax(1, keepdim=True)
        p, own = reference.traits[:, :1], reference.traits[:, 3:]
        clarity = torch.maximum(own, rival / self.space.same)
        suspect = self.folder_traits[reference.folder, 3:]
        self.plain = 1 - suspect[:, 0]
        self.image_traits = torch.cat([reference.traits, clarity, p * (1 - own), suspect], 1)
        # How photos of one person vary, and the direction in which they get worse.
        trust = p * (1 - suspect) + 1e-6
        trust = trust / trust.sum()
        home = centres.unit(reference.folder)
        rest = reference.z - (reference.z * home).sum(1, keepdim=True) * home
        self.worse = normalize((trust * ((trust * own).sum() - own)).T @ rest)[0]
        rest = (rest * (trust * rest.shape[1]).sqrt()).to(self.images.dtype)
        self.variation = rest.T @ rest

    def __call__(self, z: Tensor, folder: Tensor) -> Tensor:
        """(n, AROUND) for unit vectors z (n, w) from these folders."""
        home = self.centres.unit(folder)

        scores = z.to(self.images.dtype) @ self.images.T
        cosine, near = top(
            scores.masked_fill_(folder[:, None] == self.reference.folder, -1), IMAGES
        )
        vectors = self.images[near]
        groups = self._groups(vectors, cosine, z, home)
        images = self._describe(cosine, vectors, home, self.image_traits[near])
        images = torch.cat([images[:, :4], images[:, :8].mean(1, True), images.mean(1, True)], 1)

        cosine, near = self.index.nearest(z, RIVALS + 1)
        cosine, order = cosine.masked_fill(near == folder[:, None], -1).topk(RIVALS, 1)
        near = near.gather(1, order)
        rivals = self._describe(cosine, self.centres.unit(near), home, self.folder_traits[near])
        rivals = torch.cat([rivals[:, :3], rivals[:, 3:].mean(1, True), rivals.mean(1, True)], 1)

        coverage = z.new_tensor(self.reference.coverage).clamp(0.1).expand(len(z), 1)
        own = self.folder_traits[folder, 1:3]
        images = torch.cat([images, images[..., :1] - images[:, -1:, :1]], -1)
        parts = [images.flatten(1), rivals.flatten(1), coverage, own, self._place(z)]
        return torch.cat([*parts, groups, self._crowd(scores)], 1)

    def _groups(self, vectors: Tensor, cosine: Tensor, z: Tensor, home: Tensor) -> Tensor:
        """(n, 8) whether the nearest 3, and the nearest 8, are one person, who has no folder."""
        first = torch.arange(IMAGES, device=z.device) < z.new_tensor([[3], [8]])
        weight = (first & (cosine[:, None] > -1)).to(vectors.dtype)
        total, count = (weight @ vectors).float(), weight.float().sum(2, keepdim=True)
        length = total.norm(dim=2, keepdim=True).clamp(1e-3)
        tight = (length.square() - count) / (count * (count - 1)).clamp(1)
        cosines = total @ torch.stack([z, home], 2) / length
        expected = (tight.clamp(0.05) * self.space.same).sqrt()
        ratio = (cosines[..., :1] / expected).clamp(max=3)
        return torch.cat([tight / self.space.same, cosines / self.space.same, ratio], 2).flatten(1)

    def _crowd(self, scores: Tensor) -> Tensor:
        """(n, 2) how strangers score: every face has something of a person, and none of junk."""
        some = slice(None, None, -(-scores.shape[1] // CROWD))
        cosine = scores[:, some].float()
        weight = ((cosine > -1) & (cosine < 0.7 * self.space.same)) * self.plain[some]
        total = weight.sum(1, keepdim=True) + 1
        cosine = cosine / self.space.spread
        mean = (weight * cosine).sum(1, keepdim=True) / total
        deviation = ((weight * (cosine - mean).abs()).sum(1, keepdim=True) + 0.8) / total
        return torch.cat([2 * mean, 4 * (deviation / 0.8).log()], 1).clamp(-4, 4)

    def _place(self, z: Tensor) -> Tensor:
        """(n, 8) whether z points where people differ, or where photos do, or towards junk."""
        varies = ((z.to(self.images.dtype) @ self.variation) * z).sum(1, keepdim=True)
        energy = torch.cat([varies, z.square() @ self.space.views[:, 1:]], 1).clamp(0.05).log()
        junk = z.new_zeros(len(z), 3)
        if self.space.junk is not None:
            near = (z @ self.space.junk.T).amax(1, keepdim=True)
            junk = torch.cat([3 * near, 6 * (near - 0.5).relu(), torch.ones_like(near)], 1)
        return torch.cat([2 * energy, self.space.scaled(z @ self.worse[:, None]), junk], 1)

    def _describe(self, cosine: Tensor, vectors: Tensor, home: Tensor, traits: Tensor) -> Tensor:
        """Per neighbour: its cosine, its cosine to the asking folder's centre, and its traits."""
        twin = (vectors @ home[..., None].to(vectors.dtype)).float() / self.space.same
        found = cosine[..., None] > -1
        return torch.cat([self.space.scaled(cosine[..., None]), twin, traits], -1) * found


class SecondLook(nn.Module):
    """Corrects a first logit, given the features that it came from and the surroundings."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.net = mlp(1 + features + AROUND + CONTEXT + 5, 160, 2 * HIDDEN, 1)

    def forward(self, logit: Tensor, h: Tensor, around: Tensor, context: Tensor) -> Tensor:
        parts = [logit[:, None] / 4, h, around, context.expand(len(h), -1)]
        return logit + self.net(torch.cat(parts, 1))[:, 0]
