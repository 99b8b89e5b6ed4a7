"""The images that wait for a second look, until every folder has had its first."""

from typing import NamedTuple

import torch
from torch import Tensor

from facegraph.core.default.first_look import HIDDEN, State

DOUBTFUL = (-6, 4)  # first logits in between get a second look; a hard photo can score very low


class Doubts(NamedTuple):
    rows: Tensor  # (n,) input rows
    hidden: Tensor  # (n, HIDDEN) the features that their first logits came from
    clarity: Tensor  # (n,) their weight in the centre, for a score of 1

    @classmethod
    def of(cls, rows: Tensor, state: State, mask: Tensor) -> "Doubts":
        logit = state.logit[..., 0]
        unsure = mask & (logit > DOUBTFUL[0]) & (logit < DOUBTFUL[1])
        clarity = (state.weight[unsure] / state.p[unsure])[:, 0].detach()
        return cls(rows[unsure[mask]], state.h[unsure].bfloat16(), clarity)


class Waiting:
    """Room for so many doubts. Only the part that gets written takes memory."""

    def __init__(self, most: int, device: torch.device) -> None:
        self.room = Doubts(
            torch.empty(most, dtype=torch.int64, device=device),
            torch.empty(most, HIDDEN, dtype=torch.bfloat16, device=device),
            torch.empty(most, device=device),
        )
        self.count = 0

    def add(self, doubts: Doubts) -> None:
        new = slice(self.count, self.count + len(doubts.rows))
        for room, values in zip(self.room, doubts, strict=True):
            room[new] = values
        self.count = new.stop

    def all(self) -> Doubts:
        return Doubts(*(room[: self.count] for room in self.room))
