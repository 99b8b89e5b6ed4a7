"""The default's global network: rounds of messages over each folder's similarities."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from facegraph.core.default.evidence import EVIDENCE, OPENING, SHARP, Similarities
from facegraph.core.default.texture import TEXTURE
from facegraph.core.features import Layout, mlp
from facegraph.core.products import product
from facegraph.core.space import SUMMARY

HIDDEN = 48
ROUNDS = 4
MESSAGE = 12

CONTEXT = Layout(
    pooled=16,  # learnt from the sample's folders: how noisy and how tight the set is
    space=SUMMARY.width,
)
IMAGE = Layout(
    hidden=HIDDEN,
    evidence=EVIDENCE.width,
    heard=2 * MESSAGE,  # the mean message from trusted neighbours, and from the others
    volume=2,  # the weight of the edges to each of the two
)
FOLDER = Layout(
    pooled=2 * HIDDEN,  # the mean of h over trusted images, and over all
    texture=TEXTURE.width,
)


class State(NamedTuple):
    """What the network believes about a batch after a round."""

    h: Tensor  # (B, m, HIDDEN)
    logit: Tensor  # (B, m, 1) of showing the folder's person, if the folder has one
    p: Tensor  # (B, m, 1) the same as a probability, zero on padding
    weight: Tensor  # (B, m, 1) each image's weight in its folder's centre
    pooled: Tensor  # (B, 1, 2 HIDDEN)

    @classmethod
    def of(cls, g: Similarities, h: Tensor, logit: Tensor, p: Tensor, weight: Tensor) -> "State":
        shares = torch.cat([p / (p.sum(1, keepdim=True) + 0.05), g.mask / g.size], -1)
        return cls(h, logit, p, weight, (shares.mT @ h).flatten(1)[:, None])


class Round(nn.Module):
    """Pass messages, take in the folder and the set's context, and score again."""

    def __init__(self) -> None:
        super().__init__()
        self.send = nn.Linear(HIDDEN, MESSAGE)
        self.report = mlp(2 * HIDDEN, HIDDEN, CONTEXT.columns["pooled"])
        self.shared = nn.Linear(2 * HIDDEN + CONTEXT.width, 2 * HIDDEN)
        self.own = nn.Linear(IMAGE.width, 2 * HIDDEN, bias=False)
        self.update = nn.Sequential(nn.SiLU(), nn.Linear(2 * HIDDEN, HIDDEN))
        self.norm = nn.LayerNorm(HIDDEN)
        self.out = nn.Linear(HIDDEN, 2)

    def forward(self, g: Similarities, state: State, context: Tensor) -> State:
        heard, volume = self._listen(g, state)
        own = IMAGE.join(
            hidden=state.h,
            evidence=g.evidence(state.p, state.weight),
            heard=heard,
            volume=volume.log() * (2 / SHARP),
        )
        shared = torch.cat([state.pooled, context.expand(len(own), 1, -1)], -1)
        # The two widest layers go through `product`, in the short number format if there is one.
        dtype, (activation, last) = g.z.dtype, self.update
        inner = product(own, self.own.weight.T.to(dtype)).add_(self.shared(shared).to(dtype))
        change = product(activation(inner), last.get_parameter("weight").T.to(dtype))
        h = self.norm(change.float().add_(state.h).add_(last.get_parameter("bias")))
        logit, clarity = self.out(h).split(1, -1)
        p = logit.sigmoid() * g.mask
        return State.of(g, h, logit, p, p * 2 * clarity.sigmoid())

    def _listen(self, g: Similarities, state: State) -> tuple[Tensor, Tensor]:
        """`heard` and `volume`. The images lie along the last axis meanwhile, which is faster."""
        sides = torch.cat([state.p.mT, (g.mask - state.p).mT], 1)  # trusted neighbours, and others
        messages = self.send.weight @ state.h.mT + self.send.bias[:, None]
        sent = torch.cat([sides, (sides[:, :, None] * messages[:, None]).flatten(1, 2)], 1)
        volume, heard = (sent.to(g.sharp.dtype) @ g.sharp).float().split([2, 2 * MESSAGE], 1)
        volume = volume + 1e-6
        return (heard.unflatten(1, (2, MESSAGE)) / volume[:, :, None]).flatten(1, 2).mT, volume.mT


class FirstLook(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.start = nn.Linear(OPENING.width, HIDDEN)
        self.rounds = nn.ModuleList(Round() for _ in range(ROUNDS))
        self.garbage = mlp(FOLDER.width + CONTEXT.width, HIDDEN, 1)

    def forward(
        self, graphs: list[Similarities], contexts: list[Tensor] | None = None
    ) -> tuple[list[list[State]], list[Tensor]]:
        """Each batch's state after each round, and the set's context before each round.

        The context is pooled over `graphs` unless it is given, so a sample can supply it for a
        set that is streamed.
        """
        opened = (State.of(g, self.start(g.opening()), *[g.guess] * 3) for g in graphs)
        histories, contexts = [[state] for state in opened], list(contexts or [])
        for i, layer in enumerate(self.rounds):
            assert isinstance(layer, Round)
            if len(contexts) == i:
                reports = layer.report(torch.cat([states[-1].pooled[:, 0] for states in histories]))
                weight = torch.cat([g.size[:, 0] for g in graphs]).sqrt()
                pooled = (reports * weight).sum(0) / weight.sum()
                contexts.append(CONTEXT.join(pooled=pooled, space=graphs[0].space.summary()))
            for g, states in zip(graphs, histories, strict=True):
                states.append(layer(g, states[-1], contexts[i]))
        return [states[1:] for states in histories], contexts

    def suspicion(self, features: Tensor, context: Tensor) -> Tensor:
        """(B,) a first logit of each folder being garbage, from its features (B, FOLDER)."""
        return self.garbage(torch.cat([features, context.expand(len(features), -1)], 1))[:, 0]
