"""The default from start to end: calibrate, check, ask the network, then apply the rules."""

from dataclasses import dataclass

import numpy as np
import torch

from facegraph import reasons
from facegraph.core import checks
from facegraph.core.default import rules
from facegraph.core.default.evidence import Similarities
from facegraph.core.default.first_look import State
from facegraph.core.default.network import Network, Opinion
from facegraph.core.folders import LEAST, Folders, Scores
from facegraph.core.people.census import Census
from facegraph.core.people.groups import splits
from facegraph.core.population import known_population
from facegraph.core.space import calibrate


@dataclass(frozen=True)
class Default:
    """A `Method`. Its `judge` also returns what it found out about each folder's people."""

    network: Network

    def __call__(self, folders: Folders) -> Scores:
        return self.judge(folders)[0]

    @torch.inference_mode()
    def judge(self, folders: Folders, detected: np.ndarray | None = None) -> tuple[Scores, Census]:
        """`detected` marks the input rows in whose photo a detector found a face."""
        space = checks.check_labels(folders, calibrate(folders, known_population(folders.embedder)))
        census, judged = Census(folders, space), folders.sizes >= LEAST
        census.recount(folders.only(~judged), np.ones(len(folders.codes), bool))
        p = np.zeros(len(folders.codes), np.float32)
        garbage = np.zeros(len(folders), np.float32)
        if judged.any():
            suspect = np.zeros(len(folders), bool)

            def watch(g: Similarities, states: list[State]) -> None:
                kept = states[-1].p[..., 0] > 0.5
                census.note(g.batch, g.cosine, kept)
                likeness = splits(g.cosine, kept, tries=3)[1].amin(1)
                suspect[g.batch.folders] |= (likeness < rules.WORTH_ASKING).cpu().numpy()

            with torch.inference_mode(False):  # or its weights could not be trained afterwards
                network = self.network.to(folders.device)
            opinion = network(folders, census.centres, watch)
            p, changed = _after_second_look(folders, opinion)
            garbage = rules.garbage(folders, census, p, opinion, detected)
            sound = judged & (garbage <= 0.5)
            rules.outvote_bursts(folders.only(sound), census, p)
            odd, noise = sound & (suspect | (changed > 1)), rules.noise_rate(folders, p, sound)
            rules.part_strangers(folders.only(odd), census, p, garbage, noise)
            kept = folders.count(p > 0.5)
            counts = (folders.sizes, kept, census.rivals, census.accompanied)
            checks.check_outcome(*(values[sound] for values in counts))
            rules.close_calls(folders, census, p, kept)
            loose = (census.centres.tightness() < rules.LOOSE).cpu().numpy()
            census.doubts[reasons.LOOSE] = loose & (kept >= LEAST)
        rules.too_few(folders, census, p, garbage)
        return Scores(p, garbage), census


def _after_second_look(folders: Folders, opinion: Opinion) -> tuple[np.ndarray, np.ndarray]:
    """Each row's score, and how many verdicts changed in each folder. The centres follow."""
    before, after = opinion.first[opinion.doubtful].sigmoid(), opinion.second.sigmoid()
    old, new = opinion.clarity * before, opinion.clarity * after * (after > 0.5)
    for part in ((old - new).abs() > 0.1).nonzero()[:, 0].split(folders.chunk):
        rows = opinion.doubtful[part].cpu().numpy()
        z = opinion.centres.space.project(folders.load(rows))[0]
        own = torch.from_numpy(folders.codes[rows]).to(z.device)
        opinion.centres.reweigh(own, z, old[part], new[part])
    p = opinion.first.sigmoid_().index_put_((opinion.doubtful,), after)
    return p.cpu().numpy(), folders.count(
        opinion.doubtful[(before > 0.5) != (after > 0.5)].cpu().numpy()
    )
