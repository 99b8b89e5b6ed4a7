"""Embeddings and labels to decisions: count votes, score each folder, reconcile across folders."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from facegraph import memory, reasons
from facegraph.core.checks import check_model
from facegraph.core.default.method import Default
from facegraph.core.device import run_on
from facegraph.core.filing import Labelled, as_categories, file_under_labels
from facegraph.core.folders import LEAST, Folders, Method, Scores
from facegraph.core.methods import resolve
from facegraph.core.outcome import CODE, Decided, Outcome
from facegraph.core.people.census import Census
from facegraph.core.people.copies import CopyFinder, Followers, SamePhoto, originals
from facegraph.core.people.merges import merge
from facegraph.core.people.moves import homes
from facegraph.core.people.names import Names
from facegraph.core.people.references import References
from facegraph.core.population import known_population
from facegraph.core.space import FEW, calibrate
from facegraph.errors import FaceGraphError

NOBODY = Followers(np.zeros(0, int), np.zeros(0, int))
IMPOSTOR = 0.02  # the score of an image that trusted photos speak against


def decide(
    embeddings: np.ndarray,
    labels: Any,
    *,
    embedder: str | None = None,
    method: str | Path | Method = "default",
    device: str = "auto",
    reconcile: bool = True,
    skip: np.ndarray | None = None,
    references: Labelled | None = None,
    same_photo: SamePhoto | None = None,
    detected: np.ndarray | None = None,
    preference: np.ndarray | None = None,
    progress: bool = False,
) -> Decided:
    """Decide on every row of `embeddings` (n, d), which is only read and may be a memory map.

    Args:
        reconcile: Whether to merge folders, move images and mark copies.
        skip: (n,) rows to ignore.
        references: Embeddings and labels of photos that are known to show their label's person.
        same_photo: Tells from the pictures which pairs of rows are copies of one photo.
        detected: (n,) whether a detector found a face in the photo.
        preference: (n,) of several copies, the one with the highest value stays.
    """
    scorer, text = resolve(method, embedder), as_categories(labels)

    @torch.inference_mode()
    def work(where: torch.device) -> Decided:
        everything, names = file_under_labels(
            embeddings, text, embedder=embedder, device=where, skip=skip, progress=progress
        )
        if isinstance(scorer, Default):
            check_model(everything, known_population(embedder))
        trusted = None
        if references is not None:
            photos, _ = file_under_labels(*references, embedder=embedder, device=where, names=names)
            if photos.width != everything.width:
                raise FaceGraphError("the references and the images must have one embedder")
            trusted = References(photos)

        # Copies and frames step aside first, so that a stranger's cannot outvote the owner.
        finder, copies, frames, voters = None, NOBODY, NOBODY, everything
        if (reconcile or isinstance(scorer, Default)) and len(everything.rows) > 1:
            finder = CopyFinder(everything, same_photo if reconcile else None, preference)
            copies, frames = finder.votes(everything)
            voters = everything.without(np.r_[copies.rows, frames.rows])

        outcome, census = _score(voters, scorer, trusted, detected, reconcile)
        outcome.follow(frames)
        if reconcile and finder and census:
            reunion = _reconcile(voters, outcome, census, Names(names.array), finder)
            del census  # its centres are the largest thing in memory
            outcome.follow(frames)
            _mark_copies_that_meet(voters, outcome, reunion, finder)
        outcome.follow(copies)
        if reconcile:
            accepted = copies.rows[outcome.reason[copies.rows] == CODE[reasons.DUPLICATE]]
            outcome.keep[accepted] = True  # their original has turned out to be a copy itself
            outcome.mark_copies(copies)
        return outcome.tables(text, names, _notes(voters))

    decided, notes = run_on(device, work)
    return decided._replace(notes=notes + decided.notes)


def _score(
    voters: Folders,
    scorer: Method,
    trusted: References | None,
    detected: np.ndarray | None,
    reconcile: bool,
) -> tuple[Outcome, Census | None]:
    """The verdict within each folder, and a census of the people if there are two to compare."""
    known, folders, census = known_population(voters.embedder), voters, None
    impostors = np.zeros(0, int)
    if trusted and (space := calibrate(voters, known)):
        impostors = np.flatnonzero(trusted.impostors(voters, space))
        folders = voters.without(impostors)

    judged = (folders.sizes >= LEAST).any()
    scores = Scores(np.full(len(folders.codes), 0.5, np.float32), np.zeros(len(folders)))
    comparable = np.count_nonzero(folders.sizes) >= (1 if known else FEW)
    if isinstance(scorer, Default) and (judged or comparable):
        scores, census = scorer.judge(folders, detected)
    elif judged:
        with torch.inference_mode(False):  # a method may train as it scores
            scores = scorer(folders)
    if census is None and (reconcile or trusted) and (space := calibrate(folders, known)):
        census = Census(folders, space)
        census.recount(folders, Outcome(folders, scores, None).keep)

    memory.give_back(len(folders.codes))
    outcome = Outcome(folders, scores, census)
    outcome.reason[impostors], outcome.score[impostors] = CODE[reasons.WRONG_PERSON], IMPOSTOR
    if trusted and census:
        census.recount(voters.only(voters.count(impostors) > 0), outcome.keep)
        outcome.doubts[reasons.NO_REFERENCE] = trusted.unmatched(folders, census.centres)
    return outcome, census


class Reunion(NamedTuple):
    """What merging and moving have brought together."""

    grown: np.ndarray  # (folders + 1,) the classes that took in an image; the last stands for -1
    copies: tuple[np.ndarray, np.ndarray]  # pairs of kept rows that are one photo in two folders
    standing: np.ndarray  # (folders,) each class's kept images that no other folder has


def _reconcile(
    voters: Folders, outcome: Outcome, census: Census, names: Names, finder: CopyFinder
) -> Reunion:
    """Merge folders, and move rejected images home."""
    codes, keep, settled = voters.codes, outcome.keep, outcome.settled(census)
    merged = merge(voters, census, keep, settled, names, finder)
    outcome.into, outcome.links = merged.into, merged.links
    np.copyto(outcome.new, merged.into.astype(np.int32)[codes], where=keep)
    rejected = voters.rows[outcome.reason[voters.rows] == CODE[reasons.WRONG_PERSON]]
    rejected.sort()
    memory.give_back(len(codes))
    moved = homes(voters, merged.gallery, merged.into, rejected)
    outcome.new[rejected] = moved
    grown = np.zeros(len(voters) + 1, bool)
    grown[moved[moved >= 0]] = True
    standing = np.bincount(merged.into, merged.evidence, len(voters)).astype(np.float32)
    return Reunion(grown, merged.copies, standing)


def _mark_copies_that_meet(
    voters: Folders, outcome: Outcome, reunion: Reunion, finder: CopyFinder
) -> None:
    """Copies among the kept images of two folders are known. Those of moved images are not."""
    codes, keep = voters.codes, outcome.keep
    classes = voters.refiled(np.where(reunion.grown[outcome.new], outcome.new, -1))
    met = finder.copies_across(classes, np.where(keep, -1, codes))
    first, second = np.concatenate([reunion.copies, met], axis=1)
    if len(first):
        # The copy that stays is one that was kept, in the class with the most other evidence.
        linked = np.full(len(codes), -1, np.int32)
        linked[first], linked[second] = codes[first], codes[second]
        preferences = keep, reunion.standing[outcome.new], finder.preference
        outcome.mark_copies(originals(voters.refiled(linked), first, second, *preferences))


def _notes(folders: Folders) -> list[str]:
    count = np.count_nonzero(folders.sizes)
    if count >= FEW or known_population(folders.embedder) or not (folders.sizes >= LEAST).any():
        return []
    return [
        f"Only {count} folders, and no stored statistics for this embedder: there is little to "
        "calibrate on. Clean more people's folders together, or use SFace and name it with "
        "--embedder sface."
    ]
