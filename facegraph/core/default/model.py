"""The default cleanser: a first look at every image, then a second look and the garbage head."""

import numpy as np
import torch
from torch import Tensor, nn

from facegraph.core.default import texture
from facegraph.core.default.first_look import FOLDER, HIDDEN, FirstLook, Graphs, State
from facegraph.core.default.matching import Matcher
from facegraph.core.default.second_look import Reference, SecondLook, Surroundings, doubtful
from facegraph.core.folders import LEAST, Folders, Scores
from facegraph.core.population import known_population
from facegraph.core.space import SAMPLE, Centres, calibrate
from facegraph.errors import FaceGraphError

CLOSE = 0.75  # a rejected group of this share of the kept one makes a folder too close to call
# An unknown embedder can put a real person beside its junk, and in a nearly clean set the oddest
# folder often is one. A garbage logit must pass a margin; short of it the folder is only reviewed.
MARGINS = (3.0, 7.0)  # in a noisy set, and in a clean one
KNOWN_JUNK = 0.8  # a centre this near to a known embedder's junk is garbage, even on its own


class Default(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first = FirstLook()
        self.second = SecondLook(HIDDEN)
        self.garbage = SecondLook(FOLDER)
        self.matcher = Matcher()

    @torch.inference_mode()
    def forward(self, folders: Folders, *, second_look: bool = True) -> Scores:
        """Score a data set in two passes, holding a chunk of embeddings at a time."""
        device = folders.device
        self.to(device)
        sample = folders.sample(SAMPLE)
        space = calibrate(sample, known_population(folders.embedder))
        graphs = [Graphs(batch, space) for batch in sample.batches()] if space else []
        if space is None or (space.folders <= 4 and not space.borrowed and _one_person(graphs)):
            raise FaceGraphError(
                "one person's folders from an unknown embedder leave nothing to calibrate on: "
                "clean them together with other people's, or use SFace and say so with --embedder "
                "sface (embedder='sface' in Python)"
            )
        history, contexts = self.first(graphs)
        reference = Reference.of(graphs, history[-1], len(sample.rows) / len(folders.rows))
        measures = [texture.measure(g.z, s.p) for g, s in zip(graphs, history[-1], strict=True)]
        usual = texture.usual(torch.cat(measures))

        centres = Centres(space, len(folders))
        logit = torch.full((len(folders.codes),), -torch.inf, device=device)
        pooled = torch.zeros(len(folders), FOLDER + 3, device=device)
        contested = torch.zeros(len(folders.codes), dtype=torch.bool, device=device)
        # The doubtful rows and their features. Only the part that gets written takes memory.
        queue = torch.empty(len(folders.rows), dtype=torch.int64, device=device)
        memory, end = torch.empty(len(queue), HIDDEN, dtype=torch.half, device=device), 0
        clarity = torch.empty(len(queue), device=device)  # a weight in the centre, over the score
        for batch in folders.batches():
            at, rows = (torch.from_numpy(a).to(device) for a in (batch.folders, batch.rows))
            g = Graphs(batch, space, centres.total[at])
            state = self.first([g], contexts)[0][-1][0]
            centres.add(batch, g.z, state.weight[..., 0])
            rival = _rival_group(g, state)
            grain = texture.describe(texture.measure(g.z, state.p), usual)
            features = torch.cat([state.folder[:, 0], grain], 1)
            suspicion = self.first.suspicion(features, contexts[-1])[:, None]
            means = torch.cat([features, suspicion], 1) * g.size[:, 0]
            pooled[at] += torch.cat([means, (state.p > 0.5).sum(1), rival.sum(1)], 1)
            logit[rows] = state.logit[batch.mask][:, 0]
            contested[rows] = (rival | (state.p > 0.5))[batch.mask][:, 0]
            unsure = batch.mask & doubtful(state.logit[..., 0])
            new = slice(end, end := end + int(unsure.sum()))
            queue[new], memory[new] = rows[unsure[batch.mask]], state.h[unsure]
            clarity[new] = (state.weight[unsure] / state.p[unsure])[:, 0]

        sizes = torch.from_numpy(folders.sizes).to(device).clamp(1)[:, None]
        features, garbage = pooled[:, :-3] / sizes, pooled[:, -3] / sizes[:, 0]
        codes = torch.from_numpy(folders.codes).to(device, torch.int64)
        if second_look:
            around = Surroundings(reference, centres, garbage)
            step = folders.chunk // 4
            for at in torch.arange(len(folders), device=device).split(step):
                seen = around(centres.unit(at), at)
                garbage[at] = self.garbage(garbage[at], features[at], seen, contexts[-1])
            # Merges rest on the centres, so a look-alike who is removed here must leave them too.
            revised = centres.copy()
            for start in range(0, end, step):
                part = slice(start, min(start + step, end))
                rows, h = queue[part], memory[part].float()
                z, before = space.project(folders.load(rows.cpu().numpy()))[0], logit[rows]
                logit[rows] = self.second(before, h, around(z, codes[rows]), contexts[-1])
                old, now = clarity[part] * torch.stack([before, logit[rows]]).sigmoid()
                now = torch.where(sizes[codes[rows], 0] >= LEAST, now * (logit[rows] > 0), old)
                revised.reweigh(codes[rows], z, old, now)
            centres = revised

        # The larger group is kept, but as its lead shrinks, the scores of both approach a half.
        kept, rivals = pooled[:, -2], pooled[:, -1]
        share = torch.where(rivals > 1, rivals / kept.clamp(1), 0)
        lead = torch.tanh(6 * (1 - share)).clamp(0.02)
        p = logit.sigmoid_()
        p = torch.where(contested, 0.5 + (p - 0.5) * lead[codes], p)
        junk = _garbage_score(garbage, centres, kept, sizes[:, 0])
        image, dropped, close = (t.cpu().numpy() for t in (p, junk, share >= CLOSE))
        return Scores(image, np.where(folders.sizes > 0, dropped, 0), close, centres)


def _one_person(graphs: list[Graphs]) -> bool:
    """Whether at most one folder has several images, or no folder differs from the whole set."""
    sizes = torch.cat([g.size.flatten() for g in graphs])
    sums = torch.cat([(g.z * g.mask).sum(1).square().sum(1) for g in graphs])
    within = ((sums - sizes) / (sizes * (sizes - 1)))[sizes > 1]  # each folder's mean cosine
    return len(within) < 2 or bool(within.max() < 0.015)


def _garbage_score(logit: Tensor, centres: Centres, kept: Tensor, sizes: Tensor) -> Tensor:
    """The garbage head's verdict, where the set gives it too little to compare with."""
    if (junk := centres.space.junk) is not None:
        near = (centres.total @ junk.T).amax(1) / centres.total.norm(dim=1).clamp(1e-6)
        return torch.maximum(logit, 40 * (near - KNOWN_JUNK)).sigmoid()
    noise = 1 - kept[logit < 0].sum() / sizes[logit < 0].sum().clamp(1)
    margin = (MARGINS[1] * (0.15 - noise) / 0.1).clamp(*MARGINS)
    return torch.maximum((logit - margin).sigmoid(), logit.sigmoid().clamp(max=0.3))


def _rival_group(g: Graphs, state: State) -> Tensor:
    """(B, m, 1) the largest group of one person among the rejected images."""
    rejected = (state.p <= 0.5) * g.mask
    seed = ((g.alike @ rejected + 1) * rejected).argmax(1, keepdim=True)
    members = g.around(seed) * rejected
    mean = g.z @ (members.mT @ g.z).mT / members.sum(1, keepdim=True).clamp(1e-3)
    return (mean > 0.55 * g.space.same) & (rejected > 0)
