"""What the network is told of each image from within its folder. Nothing here is learnt.

It never sees an embedding's coordinates, only calibrated cosines, so it fits any embedder. The
divisors and limits below only bring each feature to a size of about 1.
"""

import torch
from torch import Tensor

from facegraph.core.features import Layout
from facegraph.core.folders import Batch
from facegraph.core.products import gram, weighted_sum
from facegraph.core.space import Space

SHARP = 10.0  # edge weights are exp(SHARP * (cosine / space.same - 1))

EVIDENCE = Layout(
    to_centre=6,  # cosine to the others' centre, in the space's three views and on two scales
    to_others=1,  # mean cosine to the others
    gap=1,  # `to_centre`, less the folder's mean of it
    gap_in_deviations=1,
    distance=1,  # squared, to the centre, in the embedder's own coordinates
    distance_gap=1,
    nearest=1,  # a soft maximum of the cosines to trusted images
    support_share=1,  # the share of trusted images that look like the same person
    support=1,  # their number
    against=1,  # the number of distrusted ones that do
    against_share=1,
    score=1,  # from the round before
    trusted=1,  # how many other images are trusted
    trusted_share=1,
    folder_deviation=1,  # of `to_centre`
    folder_mean=1,
    length_gap=1,  # poor photos lie near the mean face
)
OPENING = Layout(
    lengths=6,  # log distance from the mean face in each view: plain, then standardised
    evidence=EVIDENCE.width,  # given the first guess
    degree_to_best=1,  # how many images look like the same person, over the folder's most
    degree_share=1,
    best_share=1,
    log_size=1,
    smallness=1,
)


class Similarities:
    """A batch of folders as dense graphs. Shapes are (B, m, ...), and padding has no edges.

    `guide` (B, w) is the person already chosen for each folder by an earlier piece of it, or zero.
    """

    def __init__(self, batch: Batch, space: Space, guide: Tensor | None = None) -> None:
        self.batch, self.space = batch, space
        self.folders = torch.from_numpy(batch.folders).to(batch.x.device)
        self.mask = mask = batch.mask[..., None].float()
        self.size = mask.sum(1, keepdim=True)
        z, length = space.project(batch.x)
        self.z = z.to(space.basis.dtype)  # it is read twice in every round
        self.views = space.views.T.contiguous()  # a product with a strided operand is far slower
        self.squares = space.squares(z).clamp(1e-6)  # (B, m, 3)
        assert space.lengths is not None
        log = (length * self.squares.sqrt()).log() - space.lengths[0]
        self.length = log[..., 1:2].exp()  # in the embedder's own coordinates
        self.log_length = (3 * log).clamp(-5, 5)
        self.standard_length = (log / space.lengths[1]).clamp(-5, 5)

        # Padding needs no mask in these: whatever is sent along an edge is masked first.
        self.cosine = gram(self.z, self.z.dtype)
        s = self.cosine.div(space.same).clamp_(max=2.5)
        s.diagonal(dim1=1, dim2=2).fill_(-4)
        self.wide = s.sub(1).mul_(SHARP / 2).exp_()
        self.sharp = self.wide.square().to(self.z.dtype)
        self.alike = s.sub_(0.55).mul_(10).sigmoid_()  # a soft "same person"
        self.degree = weighted(self.alike, mask)

        # The first guess is the group around the best-connected image.
        rank = self.degree + 1e-3 * weighted(self.wide, mask).log1p()
        if guide is not None and guide.any():
            rank = torch.where(guide.any(1)[:, None, None], z @ guide[..., None], rank)
        self.anchor = rank.masked_fill(mask == 0, -torch.inf).argmax(1, keepdim=True)
        row = self.alike.gather(1, self.anchor.expand(-1, 1, mask.shape[1])).mT
        self.guess = row.scatter(1, self.anchor, 1.0) * mask

    def opening(self) -> Tensor:
        """(B, m, OPENING) what is known before the first round."""
        best = self.degree.gather(1, self.anchor)
        return OPENING.join(
            lengths=torch.cat([self.log_length, self.standard_length], -1),
            evidence=self.evidence(self.guess, self.guess),
            degree_to_best=(self.degree + 1) / (best + 1),
            degree_share=self.degree / self.size,
            best_share=best / self.size,
            log_size=self.size.clamp(max=300).log() / 3,
            smallness=2 / self.size,
        )

    def to_centre(self, weight: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each image against the weighted sum of the others, (B, m, 3) in the three views:
        the cosine, the dot product, and the length of that sum."""
        weight = weight.to(self.z.dtype).float()  # so that an image's own part cancels exactly
        centre = weighted_sum(self.z, weight[..., 0])[:, None]  # (B, 1, w)
        dots = ((centre * self.views).to(self.z.dtype) @ self.z.mT).mT.float()
        others = dots - weight * self.squares
        norm = (centre.square() @ self.views.T - weight * (dots + others)).clamp(0) + 0.01
        return others * (norm * self.squares).rsqrt(), others, norm.sqrt()

    def evidence(self, p: Tensor, weight: Tensor) -> Tensor:
        """(B, m, EVIDENCE) given each image's score p and its weight in the centre, (B, m, 1)."""
        same = self.space.same
        cosines, dots, norms = self.to_centre(weight)
        cosine, plain_cosine, _ = cosines.split(1, -1)
        rest = weight.sum(1, keepdim=True) - weight + 0.05
        mass = p.sum(1, keepdim=True) + 0.05

        def mean(value: Tensor) -> Tensor:
            return (p * value).sum(1, keepdim=True) / mass

        usual = mean(cosine)
        gap = cosine - usual
        deviation = (mean(gap.square()) + 0.003).sqrt()
        reach = mean(self.length) * norms[..., 1:2] / rest
        distance = self.length**2 + reach**2 - 2 * self.length * reach * plain_cosine
        support, trusted = weighted(self.alike, p), mass - p
        against = (self.degree - support).clamp(0)
        length = self.standard_length[..., 1:2]
        return EVIDENCE.join(
            to_centre=self.space.scaled(cosines),
            to_others=dots[..., :1] / rest / same,
            gap=gap / same,
            gap_in_deviations=(gap / deviation).clamp(-9, 9) / 3,
            distance=distance.clamp(max=5) - 1,
            distance_gap=(distance - mean(distance)).clamp(-3, 3),
            nearest=((weighted(self.wide, p) + 1e-4) / trusted).log() * (2 / SHARP),
            support_share=support / trusted,
            support=support.log1p() / 3,
            against=against.log1p() / 3,
            against_share=(against / mass).clamp(max=2),
            score=p,
            trusted=trusted.clamp(max=200).log() / 3,
            trusted_share=mass / self.size,
            folder_deviation=deviation / same,
            folder_mean=usual / same,
            length_gap=length - mean(length),
        )


def weighted(edges: Tensor, values: Tensor) -> Tensor:
    """edges @ values, for symmetric edges (B, m, m). On a CPU this order is the faster one."""
    return (values.mT @ edges).mT
