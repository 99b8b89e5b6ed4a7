"""The images that wait for a second look, until every folder has had its first."""

import tempfile
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from facegraph import memory
from facegraph.arrays import slices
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
    """Room for so many doubts, of which only the part that gets written takes memory.

    A quarter of a real set can be doubtful, so a large set's features wait in a temporary file.
    """

    def __init__(self, most: int, device: torch.device) -> None:
        self.count = 0
        self._rows = torch.empty(most, dtype=torch.int64, device=device)
        self._clarity = torch.empty(most, device=device)
        self._file = tempfile.TemporaryFile() if most > memory.LARGE else None  # noqa: SIM115
        room = 0 if self._file else most
        self._hidden = torch.empty(room, HIDDEN, dtype=torch.bfloat16, device=device)

    def add(self, doubts: Doubts) -> None:
        new = slice(self.count, self.count + len(doubts.rows))
        self._rows[new], self._clarity[new], self.count = doubts.rows, doubts.clarity, new.stop
        if self._file:
            self._file.write(doubts.hidden.cpu().view(torch.int16).numpy().tobytes())
        else:
            self._hidden[new] = doubts.hidden

    @property
    def rows(self) -> Tensor:
        return self._rows[: self.count]

    @property
    def clarity(self) -> Tensor:
        return self._clarity[: self.count]

    def features(self, step: int) -> Iterator[tuple[slice, Tensor]]:
        """Each part of the doubts and its `hidden`. They can be read only once."""
        if not self._file:
            yield from ((part, self._hidden[part]) for part in slices(self.count, step))
            return
        with self._file as file:
            file.seek(0)
            for part in slices(self.count, step):
                data = bytearray(file.read(step * HIDDEN * 2))
                hidden = torch.frombuffer(data, dtype=torch.bfloat16).view(-1, HIDDEN)
                yield part, hidden.to(self._hidden.device)
