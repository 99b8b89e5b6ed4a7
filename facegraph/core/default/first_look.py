"""The default's global network: it scores every image from similarities within its folder.

It never reads an embedding's coordinates, only calibrated cosines, so it fits any embedder.
"""

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

from facegraph.core.default.texture import TEXTURE
from facegraph.core.folders import Batch
from facegraph.core.space import Space

HIDDEN = 48
ROUNDS = 4
MESSAGE = 12
CONTEXT = 16
FOLDER = 2 * HIDDEN + TEXTURE  # the features that garbage is judged by
SHARP = 10.0  # edge weights are exp(SHARP * cosine / space.same)


def mlp(*widths: int) -> nn.Sequential:
    layers = [m for a, b in pairwise(widths) for m in (nn.Linear(a, b), nn.SiLU())]
    return nn.Sequential(*layers[:-1])


class Graphs:
    """A batch of folders as dense graphs. Shapes are (B, m, ...), and padding has no edges.

    `guide` (B, w) is the person already chosen for each folder by an earlier piece of it, or zero.
    """

    def __init__(self, batch: Batch, space: Space, guide: Tensor | None = None) -> None:
        self.batch, self.space = batch, space
        self.mask = mask = batch.mask[..., None].float()
        self.size = mask.sum(1, keepdim=True)
        self.z, length = space.project(batch.x)
        self.squares = (self.z.square() @ space.views).clamp(1e-6)  # (B, m, 3)
        assert space.lengths is not None
        log = (length * self.squares.sqrt()).log() - space.lengths[0]
        self.length = log[..., 1:2].exp()
        self.shape = torch.cat([3 * log, log / space.lengths[1]], -1).clamp(-5, 5)

        # Padding needs no mask in these: whatever is sent along an edge is masked first.
        s = (self.z @ self.z.mT).div_(space.same).clamp_(max=2.5)
        s.diagonal(dim1=1, dim2=2).fill_(-4)
        self.wide = s.sub(1).mul_(SHARP / 2).exp_()
        self.sharp = self.wide.square()
        self.alike = s.sub_(0.55).mul_(10).sigmoid_()  # a soft "same person"
        self.degree = self.alike @ mask

        # The first guess is the group around the best-connected image.
        rank = self.degree + 1e-3 * (self.wide @ mask).log1p()
        if guide is not None:
            rank = torch.where(guide.any(1)[:, None, None], self.z @ guide[..., None], rank)
        self.anchor = rank.masked_fill(mask == 0, -torch.inf).argmax(1, keepdim=True)
        self.guess = self.around(self.anchor)

    def around(self, image: Tensor) -> Tensor:
        """Soft membership (B, m, 1) of the group around one image (B, 1, 1) per folder."""
        row = self.alike.gather(1, image.expand(-1, 1, self.alike.shape[2])).mT
        return row.scatter(1, image, 1.0) * self.mask

    def evidence(self, p: Tensor, weight: Tensor) -> Tensor:
        """(B, m, 22): how each image relates to the others, given scores p and centre weights."""
        space, same = self.space, self.space.same
        centre = weight.mT @ self.z  # (B, 1, w)
        dots = self.z @ (centre.mT * space.views)  # (B, m, 3), one per view
        # Leave each image out of the centre that it is compared with.
        others = dots - weight * self.squares
        norm = (centre.square() @ space.views - weight * (dots + others)).clamp(0) + 0.01
        cosine = others * (norm * self.squares).rsqrt()
        rest = weight.sum(1, keepdim=True) - weight + 0.05
        mass = p.sum(1, keepdim=True) + 0.05

        def mean(value: Tensor) -> Tensor:
            return (p * value).sum(1, keepdim=True) / mass

        gap = cosine[..., :1] - mean(cosine[..., :1])
        deviation = (mean(gap.square()) + 0.003).sqrt()
        reach = mean(self.length) * norm[..., 1:2].sqrt() / rest
        distance = self.length**2 + reach**2 - 2 * self.length * reach * cosine[..., 1:2]
        support = self.alike @ p
        trusted = mass - p
        against = (self.degree - support).clamp(0)
        return torch.cat(
            [
                space.scaled(cosine),
                others[..., :1] / rest / same,
                gap / same,
                (gap / deviation).clamp(-9, 9) / 3,
                distance.clamp(max=5) - 1,
                (distance - mean(distance)).clamp(-3, 3),
                ((self.wide @ p + 1e-4) / trusted).log() * (2 / SHARP),
                support / trusted,
                support.log1p() / 3,
                against.log1p() / 3,
                (against / mass).clamp(max=2),
                p,
                trusted.clamp(max=200).log() / 3,
                (mass / self.size).expand_as(p),
                (deviation / same).expand_as(p),
                (mean(cosine[..., :1]) / same).expand_as(p),
                self.shape[..., 4:5] - mean(self.shape[..., 4:5]),
            ],
            -1,
        )


class State(NamedTuple):
    """What the network believes about a batch after a round."""

    h: Tensor  # (B, m, HIDDEN)
    logit: Tensor  # (B, m, 1) of showing the folder's person, if the folder has one
    p: Tensor  # (B, m, 1) the same as a probability, zero on padding
    weight: Tensor  # (B, m, 1) each image's weight in its folder's centre
    folder: Tensor  # (B, 1, 2 HIDDEN) the mean of h over trusted images, and over all


class Round(nn.Module):
    """Pass messages, pool the folder, take in the set's context, and score again."""

    def __init__(self) -> None:
        super().__init__()
        self.send = nn.Linear(HIDDEN, MESSAGE)
        self.report = mlp(2 * HIDDEN, HIDDEN, CONTEXT)
        self.shared = nn.Linear(2 * HIDDEN + CONTEXT + 5, 2 * HIDDEN)
        self.own = nn.Linear(HIDDEN + 22 + 2 * (MESSAGE + 1), 2 * HIDDEN, bias=False)
        self.update = nn.Sequential(nn.SiLU(), nn.Linear(2 * HIDDEN, HIDDEN))
        self.norm = nn.LayerNorm(HIDDEN)
        self.out = nn.Linear(HIDDEN, 2)

    def forward(self, g: Graphs, state: State, context: Tensor) -> State:
        sides = torch.cat([state.p, g.mask - state.p], -1)  # trusted neighbours, and the others
        sent = (sides[..., None] * self.send(state.h)[..., None, :]).flatten(2)
        got = g.sharp @ torch.cat([sides, sent], -1)
        total = got[..., :2] + 1e-6
        heard = (got[..., 2:].unflatten(2, (2, MESSAGE)) / total[..., None]).flatten(2)
        evidence = g.evidence(state.p, state.weight)
        own = torch.cat([state.h, evidence, heard, total.log() * (2 / SHARP)], -1)
        shared = torch.cat([state.folder, context.expand(len(own), 1, -1)], -1)
        h = self.norm(state.h + self.update(self.own(own) + self.shared(shared)))
        logit, clarity = self.out(h).split(1, -1)
        p = logit.sigmoid() * g.mask
        return _state(g, h, logit, p, p * 2 * clarity.sigmoid())


def _state(g: Graphs, h: Tensor, logit: Tensor, p: Tensor, weight: Tensor) -> State:
    pools = torch.cat([p / (p.sum(1, keepdim=True) + 0.05), g.mask / g.size], -1)
    return State(h, logit, p, weight, (pools.mT @ h).flatten(1)[:, None])


class FirstLook(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.start = nn.Linear(6 + 22 + 5, HIDDEN)
        self.rounds = nn.ModuleList(Round() for _ in range(ROUNDS))
        self.garbage = mlp(FOLDER + CONTEXT + 5, HIDDEN, 1)

    def forward(
        self, graphs: list[Graphs], contexts: list[Tensor] | None = None
    ) -> tuple[list[list[State]], list[Tensor]]:
        """The state of each batch after each round, and the set's context before each round.

        The context says how noisy and how tight the set is. It is pooled over `graphs` unless it
        is given, so a sample can supply it for a set that is streamed.
        """
        states = [self._begin(g) for g in graphs]
        history, contexts = [], list(contexts or [])
        for i, layer in enumerate(self.rounds):
            assert isinstance(layer, Round)
            if len(contexts) == i:
                reports = layer.report(torch.cat([state.folder[:, 0] for state in states]))
                weight = torch.cat([g.size[:, 0] for g in graphs]).sqrt()
                pooled = (reports * weight).sum(0) / weight.sum()
                contexts.append(torch.cat([pooled, graphs[0].space.summary()]))
            states = [layer(g, state, contexts[i]) for g, state in zip(graphs, states, strict=True)]
            history.append(states)
        return history, contexts

    def _begin(self, g: Graphs) -> State:
        best = g.degree.gather(1, g.anchor)
        parts = [
            g.shape,
            g.evidence(g.guess, g.guess),
            (g.degree + 1) / (best + 1),
            g.degree / g.size,
            (best / g.size).expand_as(g.mask),
            (g.size.clamp(max=300).log() / 3).expand_as(g.mask),
            (2 / g.size).expand_as(g.mask),
        ]
        h = self.start(torch.cat(parts, -1))
        return _state(g, h, g.guess, g.guess, g.guess)

    def suspicion(self, features: Tensor, context: Tensor) -> Tensor:
        """(B,) a first logit of each folder being garbage, from its features (B, FOLDER)."""
        return self.garbage(torch.cat([features, context.expand(len(features), -1)], 1))[:, 0]
