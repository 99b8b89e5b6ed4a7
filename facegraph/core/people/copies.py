"""Copies of one photo, and bursts of near-identical frames. Neither may outvote anyone.

An embedding alone cannot always tell a degraded copy from the next shot of a sitting. So without
the pictures only the plain cases are marked as copies, and the others count as frames.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from facegraph.core.folders import LEAST, Folders
from facegraph.core.people.links import gather
from facegraph.core.people.nearness import IDENTICAL, Nearness, Pairs

# Distances, as shares of the usual one between two photos of a person.
COPY = 0.05  # nearer than any two different photos of the training sets
SUSPECT = 0.2  # too likely a copy to count as evidence: an SFace cosine of about 0.92
FRAME = 0.3  # frames of one video or sitting: an SFace cosine of about 0.88
DEGRADED = 0.75  # a recropped or recoloured copy, if the pictures agree: a cosine of 0.72
BURST = 4  # the fewest frames that make one
BURST_VOTES = 2  # fewer than a folder needs to be judged, and more than one stray photo has

SamePhoto = Callable[[np.ndarray, np.ndarray], np.ndarray]  # two arrays of rows to a mask


class Followers(NamedTuple):
    """Images that step aside, and share the verdict of another."""

    rows: np.ndarray
    leaders: np.ndarray


class CopyFinder:
    """Of several copies, the one with the highest `preference` is the original."""

    def __init__(
        self,
        folders: Folders,
        same_photo: SamePhoto | None = None,
        preference: np.ndarray | None = None,
    ) -> None:
        self.nearness, self.same_photo, self.preference = Nearness(folders), same_photo, preference
        self.reach = reach(self.nearness.usual, same_photo)

    def votes(self, folders: Folders) -> tuple[Followers, Followers]:
        """Within each folder: the copies, and the frames that have no vote of their own."""
        frame = FRAME * self.nearness.usual
        pairs = self.nearness.pairs(folders, max(frame, self.reach))
        copied = self._confirmed(pairs)
        copies = originals(folders, pairs.first[copied], pairs.second[copied], self.preference)

        close = copied | (pairs.distance < frame)
        rows, burst = gather(pairs.first[close], pairs.second[close], folders.rows)
        different = ~np.isin(rows, copies.rows)
        order = np.argsort(burst[different], kind="stable")
        rows, burst = rows[different][order], burst[different][order]
        start = burst.searchsorted(burst)
        long = burst.searchsorted(burst, "right") - start >= BURST
        silent = long & (np.arange(len(rows)) - start >= BURST_VOTES)
        # A folder that is little but one burst keeps its frames, so that it can be judged.
        voters = folders.sizes - folders.count(copies.rows) - folders.count(rows[silent])
        silent &= voters[folders.codes[rows]] >= LEAST
        return copies, Followers(rows[silent], rows[start[silent]])

    def across(self, folders: Folders, sides: np.ndarray) -> tuple[Pairs, np.ndarray]:
        """Pairs that share a folder here, differ in `sides` and may be one photo; and which are."""
        pairs = self.nearness.pairs(folders, max(SUSPECT * self.nearness.usual, self.reach), sides)
        copied = self._confirmed(pairs)
        suspect = copied | (pairs.distance < SUSPECT * self.nearness.usual)
        return Pairs(*(field[suspect] for field in pairs)), copied[suspect]

    def copies_across(self, folders: Folders, sides: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Only those of the pairs `across` that are one photo, which is quicker."""
        pairs = self.nearness.pairs(folders, self.reach, sides)
        copied = self._confirmed(pairs)
        return pairs.first[copied], pairs.second[copied]

    def _confirmed(self, pairs: Pairs) -> np.ndarray:
        return are_copies(pairs, self.nearness.usual, self.same_photo)


def reach(usual: float, same_photo: SamePhoto | None) -> float:
    """How far apart two copies may be, given the usual distance between a person's photos."""
    return usual * (DEGRADED if same_photo else COPY)


def are_copies(pairs: Pairs, usual: float, same_photo: SamePhoto | None) -> np.ndarray:
    copied = pairs.distance < reach(usual, same_photo)
    if same_photo and (ask := copied & (pairs.distance > IDENTICAL)).any():
        copied[ask] = same_photo(pairs.first[ask], pairs.second[ask])
    return copied


def originals(
    folders: Folders, first: np.ndarray, second: np.ndarray, *preferences: np.ndarray | None
) -> Followers:
    """From pairs of copies to each one's original: the highest by each preference in turn."""
    ranked = gather(first, second, folders.rows)[0]
    for preference in reversed(preferences):
        if preference is not None:
            ranked = ranked[np.argsort(-preference[ranked].astype(float), kind="stable")]
    rows, leaders = gather(first, second, ranked)
    return Followers(rows[rows != leaders], leaders[rows != leaders])
