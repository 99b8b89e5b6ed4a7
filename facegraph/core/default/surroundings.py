"""What the network is told from the rest of the data set. Nothing here is learnt.

A doubtful image, or a folder's centre, is set among its nearest images and centres in other
folders. Those tell a hard photo from a stranger, a flip from a look-alike, and junk from a person.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from facegraph.core.centres import Centres
from facegraph.core.default.evidence import Similarities
from facegraph.core.features import Layout
from facegraph.core.products import product
from facegraph.core.ranking import top

IMAGES = 16  # nearest sampled images
RIVALS = 6  # nearest centres
CROWD = 384  # sampled images that show how strangers score against a direction

IMAGE_TRAITS = Layout(
    score=1,
    lengths=2,
    to_own_centre=1,
    clarity=1,  # its cosine to the nearest centre: a poor photo is near nobody's
    kept_though_far=1,
    suspicion=1,  # of its folder
)
FOLDER_TRAITS = Layout(log_size=1, smallness=1, tightness=1, suspicion=1)
NEIGHBOUR = Layout(cosine=2, to_asking_folder=1)  # followed by the neighbour's traits
AROUND = Layout(
    # The nearest four, the mean of eight and the mean of all, each with its lead over that mean.
    images=6 * (NEIGHBOUR.width + IMAGE_TRAITS.width + 1),
    # The nearest three, the mean of the others and the mean of all.
    rivals=5 * (NEIGHBOUR.width + FOLDER_TRAITS.width),
    coverage=1,  # the sample's share of the set
    own_smallness=1,
    own_tightness=1,
    energy=3,  # whether it points where photos of one person differ, or where people do
    poorness=2,  # its cosine to the direction in which photos get worse
    junk=3,  # its cosine to a known embedder's junk, how far that passes a half, and whether known
    cliques=8,  # whether the nearest three, and the nearest eight, are one person
    crowd=2,  # how strangers score: every face has something of a person, and none of junk
)


class Sample(NamedTuple):
    """The sampled images, with what the first look made of them."""

    z: Tensor  # (r, w)
    folder: Tensor  # (r,)
    score: Tensor  # (r, 1)
    lengths: Tensor  # (r, 2)
    to_own_centre: Tensor  # (r, 1)

    @classmethod
    def of(cls, graphs: list[Similarities], scores: list[Tensor]) -> "Sample":
        parts = []
        for g, p in zip(graphs, scores, strict=True):
            folder = g.folders[:, None].expand_as(g.batch.mask)
            own = g.to_centre(p)[0][..., :1] / g.space.same
            fields = (g.z.float(), folder, p, g.standard_length[..., 1:] / 2, own)
            parts.append([field[g.batch.mask] for field in fields])
        return cls(*(torch.cat(part) for part in zip(*parts, strict=True)))


class Surroundings:
    """Describes the nearest things in other folders to any direction."""

    def __init__(self, sample: Sample, coverage: float, centres: Centres, garbage: Tensor) -> None:
        self.sample, self.centres, self.space = sample, centres, centres.space
        self.coverage = sample.z.new_tensor([max(coverage, 0.1)])
        self.images = sample.z.to(self.space.basis.dtype)
        self.index = centres.index()
        size, suspicion = centres.mass[:, :1], garbage.sigmoid()[:, None]
        self.smallness, self.tightness = 1 / size.clamp(1), centres.tightness()[:, None]
        self.folder_traits = FOLDER_TRAITS.join(
            log_size=size.clamp(max=200).log1p() / 3,
            smallness=self.smallness,
            tightness=self.tightness,
            suspicion=suspicion,
        )
        cosine, near = self.index.nearest(sample.z, 2)
        rival = cosine.masked_fill(near == sample.folder[:, None], 0).amax(1, keepdim=True)
        p, own, suspect = sample.score, sample.to_own_centre, suspicion[sample.folder]
        self.plain = 1 - suspect[:, 0]
        self.image_traits = IMAGE_TRAITS.join(
            score=p,
            lengths=sample.lengths,
            to_own_centre=own,
            clarity=torch.maximum(own, rival / self.space.same),
            kept_though_far=p * (1 - own),
            suspicion=suspect,
        )
        # How photos of one person vary, and the direction in which they get worse.
        trust = p * (1 - suspect) + 1e-6
        trust = trust / trust.sum()
        home = centres.unit(sample.folder)
        along = (sample.z[:, None] @ home[..., None])[:, 0]
        rest = torch.addcmul(sample.z, along, home, value=-1)
        self.worse = normalize((trust * ((trust * own).sum() - own)).T @ rest).T
        rest = rest.mul_((trust * rest.shape[1]).sqrt()).to(self.images.dtype)
        self.variation = rest.T @ rest

    def __call__(self, z: Tensor, folder: Tensor) -> Tensor:
        """(n, AROUND) for unit vectors z (n, w) from these folders."""
        home, fast = self.centres.unit(folder), z.to(self.images.dtype)
        scores = product(fast, self.images.T).masked_fill_(
            folder[:, None] == self.sample.folder, -1
        )
        cosine, near = top(scores, IMAGES)
        vectors = self.images[near]
        images = self._neighbours(cosine, vectors, home, self.image_traits[near])
        images = torch.cat([images[:, :4], images[:, :8].mean(1, True), images.mean(1, True)], 1)
        lead = images[..., :1] - images[:, -1:, :1]
        varies = (product(fast, self.variation) * z).sum(1, keepdim=True)
        energy = torch.cat([varies, self.space.squares(z)[:, 1:]], 1)
        return AROUND.join(
            images=torch.cat([images, lead], -1).flatten(1),
            rivals=self._rivals(z, folder, home),
            coverage=self.coverage,
            own_smallness=self.smallness[folder],
            own_tightness=self.tightness[folder],
            energy=2 * energy.clamp(0.05).log(),
            poorness=self.space.scaled(z @ self.worse),
            junk=self._junk(z),
            cliques=self._cliques(vectors, cosine, z, home),
            crowd=self._crowd(scores),
        )

    def _neighbours(self, cosine: Tensor, vectors: Tensor, home: Tensor, traits: Tensor) -> Tensor:
        described = NEIGHBOUR.join(
            cosine=self.space.scaled(cosine[..., None]),
            to_asking_folder=(home[:, None].to(vectors.dtype) @ vectors.mT).mT.float()
            / self.space.same,
        )
        return torch.cat([described, traits], -1) * (cosine[..., None] > -1)

    def _rivals(self, z: Tensor, folder: Tensor, home: Tensor) -> Tensor:
        cosine, near = self.index.nearest(z, RIVALS + 1)
        cosine, order = cosine.masked_fill(near == folder[:, None], -1).topk(RIVALS, 1)
        near = near.gather(1, order)
        rivals = self._neighbours(cosine, self.centres.unit(near), home, self.folder_traits[near])
        parts = [rivals[:, :3], rivals[:, 3:].mean(1, True), rivals.mean(1, True)]
        return torch.cat(parts, 1).flatten(1)

    def _junk(self, z: Tensor) -> Tensor:
        if self.space.junk is None:
            return z.new_zeros(3)
        near = (z @ self.space.junk.T).amax(1, keepdim=True)
        return torch.cat([3 * near, 6 * (near - 0.5).relu(), torch.ones_like(near)], 1)

    def _cliques(self, vectors: Tensor, cosine: Tensor, z: Tensor, home: Tensor) -> Tensor:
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
        some = slice(None, None, -(-scores.shape[1] // CROWD))
        cosine = scores[:, some].float()
        weight = ((cosine > -1) & (cosine < 0.7 * self.space.same)) * self.plain[some]
        total = weight.sum(1, keepdim=True) + 1
        cosine = cosine / self.space.spread
        mean = (weight * cosine).sum(1, keepdim=True) / total
        deviation = ((weight * (cosine - mean).abs()).sum(1, keepdim=True) + 0.8) / total
        return torch.cat([2 * mean, 4 * (deviation / 0.8).log()], 1).clamp(-4, 4)
