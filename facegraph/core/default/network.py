"""The learnt part of the default. One forward pass serves training and cleansing.

1. A sample of the folders gives the set's context.
2. The first look scores every image from within its folder, a batch at a time.
3. The garbage head, and a second look at doubtful images, judge by the rest of the set.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from facegraph import memory
from facegraph.core.centres import Centres
from facegraph.core.default import texture
from facegraph.core.default.doubts import Doubts, Waiting
from facegraph.core.default.evidence import Similarities
from facegraph.core.default.first_look import CONTEXT, FOLDER, HIDDEN, FirstLook, State
from facegraph.core.default.surroundings import AROUND, Sample, Surroundings
from facegraph.core.features import mlp
from facegraph.core.folders import LEAST, PIECE, Batch, Folders
from facegraph.core.parallel import for_each
from facegraph.core.space import SAMPLE

INNOCENT = -8.0  # a first logit of garbage up to which the garbage head is not asked
Watcher = Callable[[Similarities, list[State]], None]  # is shown each batch and its rounds
Suspect = Callable[[Tensor], Tensor]  # folders' features to their first logits of garbage


class Opinion(NamedTuple):
    """The network's logits. Folders with too few images to judge have no say in them."""

    first: Tensor  # (input rows,) of showing the folder's person, after the first look
    doubtful: Tensor  # (n,) the input rows that got a second look
    second: Tensor  # (n,) their logits after it
    clarity: Tensor  # (n,) their weight in the centre, for a score of 1
    suspicion: Tensor  # (folders,) of a garbage class, after the first look
    garbage: Tensor  # (folders,) the same, after the garbage head
    texture: Tensor  # (folders, TEXTURE)
    centres: Centres  # weighted by the first look


class SecondLook(nn.Module):
    """Corrects a first logit, given the features that it came from and the surroundings."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.net = mlp(1 + features + AROUND.width + CONTEXT.width, 160, 2 * HIDDEN, 1)

    def forward(self, logit: Tensor, h: Tensor, around: Tensor, context: Tensor) -> Tensor:
        parts = [logit[:, None] / 4, h.float(), around, context.expand(len(h), -1)]
        return logit + self.net(torch.cat(parts, 1))[:, 0]


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first = FirstLook()
        self.second = SecondLook(HIDDEN)
        self.garbage = SecondLook(FOLDER.width)

    def forward(
        self, folders: Folders, centres: Centres, watch: Watcher, sample_size: int = SAMPLE
    ) -> Opinion:
        """Judge the folders that have enough images, and add them to `centres`."""
        folders = folders.only(folders.sizes >= LEAST)
        sampled = folders.sample(sample_size)
        graphs = [Similarities(batch, centres.space) for batch in sampled.batches()]
        histories, contexts = self.first(graphs)
        scores, context = [states[-1].p.detach() for states in histories], contexts[-1]
        sample = Sample.of(graphs, scores)
        usual = texture.usual(list(map(texture.measure, (g.cosine for g in graphs), scores)))

        notes = _Notes(
            folders, centres, watch, partial(self.first.suspicion, context=context), usual
        )
        if len(sampled.rows) == len(folders.rows):
            for looked in zip(graphs, histories, strict=True):
                notes.doubts.add(notes.take(*looked))
        else:
            del graphs, histories
            self._stream(folders, contexts, notes)

        judged = torch.from_numpy(folders.sizes > 0).to(folders.device)
        suspicion = torch.where(judged, notes.suspicion, INNOCENT)
        everyone = torch.full((len(centres),), INNOCENT, device=folders.device)
        everyone[: len(folders)] = suspicion.detach()
        around = Surroundings(sample, len(sampled.rows) / len(folders.rows), centres, everyone)
        garbage = suspicion.clone()
        for at in (suspicion > INNOCENT).nonzero()[:, 0].split(folders.chunk // 4):
            seen = around(centres.unit(at), at)
            garbage[at] = self.garbage(suspicion[at], notes.features[at], seen, context)
        doubts = notes.doubts
        second = self._look_again(folders, doubts, notes.logit, around, context)
        grain = FOLDER.pick(notes.features, "texture").clone()
        return Opinion(
            notes.logit, doubts.rows, second, doubts.clarity, suspicion, garbage, grain, centres
        )

    def _stream(self, folders: Folders, contexts: list[Tensor], notes: "_Notes") -> None:
        """Give every batch the first look, in the context that the sample gave."""

        def look(batch: Batch, guide: Tensor | None = None) -> Doubts:
            g = Similarities(batch, notes.centres.space, guide)
            return notes.take(g, self.first([g], contexts)[0][0])

        huge = folders.sizes > PIECE
        for piece in folders.only(huge).batches():  # each follows the person of those before it
            guide = notes.centres.total(torch.from_numpy(piece.folders).to(folders.device))
            notes.doubts.add(look(piece, guide))
        folders.only(~huge).for_each(look, notes.doubts.add)

    def _look_again(
        self,
        folders: Folders,
        doubts: Waiting,
        first: Tensor,
        around: Surroundings,
        context: Tensor,
    ) -> Tensor:
        """The second logit of each doubtful image."""
        memory.give_back(len(first))
        second = first[doubts.rows]

        def look(waited: tuple[slice, Tensor]) -> None:
            part, hidden = waited
            numbers = doubts.rows[part].cpu().numpy()
            z = around.space.project(folders.load(numbers))[0]
            seen = around(z, torch.from_numpy(folders.codes[numbers]).to(z.device).long())
            second[part] = self.second(first[doubts.rows[part]], hidden, seen, context)

        for_each(doubts.features(folders.chunk // 8), look, device=folders.device)
        return second


class _Notes:
    """What is kept of the first look. Threads may take notes of different folders at once."""

    def __init__(
        self, folders: Folders, centres: Centres, watch: Watcher, suspect: Suspect, usual: Tensor
    ) -> None:
        self.centres, self.watch, self.suspect, self.usual = centres, watch, suspect, usual
        self.logit = torch.full((len(folders.codes),), -torch.inf, device=folders.device)
        self.features = torch.zeros(len(folders), FOLDER.width, device=folders.device)
        self.suspicion = torch.zeros(len(folders), device=folders.device)
        self.sizes = torch.from_numpy(folders.sizes).to(folders.device)
        self.doubts = Waiting(len(folders.rows), folders.device)

    def take(self, g: Similarities, states: list[State]) -> Doubts:
        """Note a batch, and return its doubtful images."""
        self.watch(g, states)
        state, rows = states[-1], torch.from_numpy(g.batch.rows).to(g.z.device)
        self.logit[rows] = state.logit[..., 0][g.batch.mask]
        self.centres.add(g.folders, g.z, state.weight[..., 0].detach())
        grain = texture.describe(texture.measure(g.cosine, state.p), self.usual)
        own = FOLDER.join(pooled=state.pooled[:, 0], texture=grain)
        share = g.size.flatten() / self.sizes[g.folders]  # below 1 for a piece of a huge folder
        self.features.index_add_(0, g.folders, share[:, None] * own)
        self.suspicion.index_add_(0, g.folders, share * self.suspect(own))
        return Doubts.of(rows, state, g.batch.mask)
