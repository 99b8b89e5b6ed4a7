"""Who is in two sets at once, such as a training set and a test set. It favours recall."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from facegraph.arrays import slices
from facegraph.core import checks
from facegraph.core.device import run_on
from facegraph.core.filing import Labelled, file_under_labels
from facegraph.core.folders import Folders
from facegraph.core.people.census import rough_centres
from facegraph.core.people.copies import SamePhoto, are_copies, reach
from facegraph.core.people.measure import NEAR, Gallery, Question
from facegraph.core.people.nearness import USUAL, Pairs
from facegraph.core.population import known_population
from facegraph.core.search import Index, room_for_keys
from facegraph.core.space import SAMPLE, Space, calibrate
from facegraph.errors import FaceGraphError

LISTED = -1.5  # the logit of "one person" from which a pair is reported


class Overlap(NamedTuple):
    people: pd.DataFrame  # label, other_label, score; the likeliest first
    photos: pd.DataFrame  # row, other_row: copies of one photo


def overlap(
    first: Labelled,
    second: Labelled,
    *,
    embedder: str | None = None,
    device: str = "auto",
    same_photo: SamePhoto | None = None,
    progress: bool = False,
) -> Overlap:
    """Compare two sets of (embeddings, labels). Rows with an empty label are left out.

    For `same_photo`, the second set's rows are numbered after the first's.
    """

    @torch.inference_mode()
    def work(where: torch.device) -> Overlap:
        (ours, labels), (theirs, other_labels) = (
            file_under_labels(*each, embedder=embedder, device=where, progress=progress)
            for each in (first, second)
        )
        space = _common_space(ours, theirs)
        one, other, score = _people(ours, theirs, space)
        people = {"label": labels[one], "other_label": other_labels[other], "score": score}
        ranked = pd.DataFrame(people).sort_values("score", ascending=False, kind="stable")
        return Overlap(ranked.reset_index(drop=True), _photos(ours, theirs, space, same_photo))

    return run_on(device, work)[0]


def _common_space(ours: Folders, theirs: Folders) -> Space:
    if ours.width != theirs.width:
        raise FaceGraphError(
            f"one set has {ours.width}-d vectors and the other {theirs.width}-d: embed both with "
            "one model"
        )
    if not len(ours.rows) or not len(theirs.rows):
        raise FaceGraphError("one of the two sets has no usable face")
    a, b = (each.sample(SAMPLE // 2, each=16).rows for each in (ours, theirs))
    x = torch.cat([ours.load(a), theirs.load(b)]).cpu().numpy()
    codes = np.unique(np.r_[ours.codes[a], theirs.codes[b] + len(ours)], return_inverse=True)[1]
    both = Folders(x, codes, embedder=ours.embedder, device=ours.device)
    known = known_population(ours.embedder)
    checks.check_model(both, known)
    return checks.check_labels(both, calibrate(both, known))


def _people(ours: Folders, theirs: Folders, space: Space) -> tuple[np.ndarray, ...]:
    everyone = torch.ones(len(ours), dtype=torch.bool, device=ours.device)
    gallery, asked = Gallery(rough_centres(ours, space), everyone), rough_centres(theirs, space)
    found = []
    for numbers in asked.mass[:, 0].nonzero()[:, 0].split(ours.chunk):
        nowhere = torch.full_like(numbers, -1)
        groups = gallery.groups(asked.total(numbers), asked.mass[numbers, 0], nowhere)
        logit, near = gallery.matches(groups, Question.FOLDERS, NEAR)
        i, k = (logit > LISTED).nonzero().T
        found.append([t.cpu().numpy() for t in (near[i, k], numbers[i], logit[i, k].sigmoid())])
    return tuple(map(np.concatenate, zip(*found, strict=True)))


def _photos(
    ours: Folders, theirs: Folders, space: Space, same_photo: SamePhoto | None
) -> pd.DataFrame:
    """Each image of the larger set is looked up among all those of the smaller."""
    small, large = sorted((ours, theirs), key=lambda folders: len(folders.rows))
    keys = room_for_keys(len(small.rows), space.basis.shape[1], small.device)
    for part in slices(len(keys), small.chunk):
        keys[part] = space.project(small.load(small.rows[part]))[0].to(keys.dtype)
    index, usual = Index(keys, probes=4), min(1 - space.same, USUAL)
    found = []
    with large.bar("Copies", len(large.rows)) as bar:
        for rows in np.array_split(np.sort(large.rows), 1 + len(large.rows) // large.chunk):
            z = space.project(large.load(rows))[0]
            cosine, near = index.nearest(z, 3)
            i, k = (cosine > 1 - reach(usual, same_photo) - 0.01).nonzero().T
            distance = 1 - torch.linalg.vecdot(z[i], keys[near[i, k]].float())  # the search rounds
            ends = rows[i.cpu().numpy()], small.rows[near[i, k].cpu().numpy()]
            found.append((*(ends if large is ours else ends[::-1]), distance.cpu().numpy()))
            bar.update(len(rows))
    row, other_row, distances = map(np.concatenate, zip(*found, strict=True))
    copied = are_copies(Pairs(row, other_row + len(ours.codes), distances), usual, same_photo)
    return pd.DataFrame({"row": row[copied], "other_row": other_row[copied]})
