"""The verdict on every row and folder while it is being reached, and its tables at the end."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from facegraph import reasons
from facegraph.core.folders import LEAST, Folders, Scores
from facegraph.core.people.census import Census
from facegraph.core.people.copies import Followers
from facegraph.core.people.merges import Links

SUSPECT = 0.2  # above this garbage score, a folder is listed for review and takes in no images
CODE = {reason: np.int8(i) for i, reason in enumerate(reasons.ALL)}
REVIEW_ORDER = (
    reasons.DROPPED,
    reasons.EMPTIED,
    reasons.NO_REFERENCE,
    reasons.TOO_CLOSE,
    reasons.MAYBE_GARBAGE,
    reasons.MAYBE_TWO,
    reasons.LOOSE,
)


class Decided(NamedTuple):
    # A row per input: label, keep, score, reason, new_label, duplicate_of (a row, or -1), group
    # (0 for the folder's person, 1, 2... for other people's groups, or -1) and typical.
    decisions: pd.DataFrame
    folders: pd.DataFrame  # a row per label: label, garbage, merged_into, review
    notes: list[str]  # sentences for the summary
    pairs: pd.DataFrame  # folders that are or may be one person: two labels, score, merged, why


class Outcome:
    """Starts from a method's scores, with every kept image in its own folder."""

    def __init__(self, folders: Folders, scores: Scores, census: Census | None) -> None:
        self.codes, judged = folders.codes, folders.sizes >= LEAST
        self.garbage = np.where(judged, scores.garbage, 0).astype(np.float32)
        voting = np.zeros(len(self.codes), bool)
        voting[folders.rows] = True
        # One more entry stands for the rows that are in no folder.
        few, dropped = (np.r_[mask, False][self.codes] for mask in (~judged, self.garbage > 0.5))
        self.keep = voting & (few | ((scores.image > 0.5) & ~dropped))
        self.reason = np.where(self.codes < 0, CODE[reasons.IGNORED], CODE[reasons.INVALID])
        self.reason[voting] = CODE[reasons.WRONG_PERSON]
        self.reason[self.keep] = CODE[reasons.KEPT]
        self.reason[voting & few] = CODE[reasons.TOO_FEW]
        self.reason[voting & dropped] = CODE[reasons.GARBAGE]
        self.score = np.r_[1 - self.garbage, 0].astype(np.float32)[self.codes]
        self.score *= scores.image
        self.score[~voting] = 0
        np.maximum(self.score, 0.5, out=self.score, where=self.keep)
        self.new = np.where(self.keep, self.codes, -1)
        self.group = census.group if census else np.full(len(self.codes), -1, np.int8)
        self.typical = census.typical if census else np.full(len(self.codes), np.nan, np.float16)
        self.into = np.arange(len(folders))
        self.links = Links(*(np.zeros(0, kind) for kind in (int, int, float, bool, bool)))
        self.doubts = (census.doubts if census else {}) | {
            reasons.DROPPED: self.garbage > 0.5,
            reasons.EMPTIED: judged & (folders.count(self.keep) == 0),
            reasons.MAYBE_GARBAGE: self.garbage > SUSPECT,
        }

    @cached_property
    def duplicate_of(self) -> np.ndarray:
        """Made on first use, when the centres no longer take memory."""
        return np.full(len(self.codes), -1, np.int32)

    def settled(self, census: Census) -> np.ndarray:
        """A mask of the folders whose person is not in doubt, which may merge or take in images."""
        junk = (self.garbage > 0.5) | ((self.garbage > SUSPECT) & ~census.faces)
        return ~(junk | self.doubts[reasons.EMPTIED] | self.doubts.get(reasons.TOO_CLOSE, False))

    def follow(self, followers: Followers) -> None:
        """Give these rows the verdict of their leaders."""
        for values in (self.keep, self.reason, self.score, self.new, self.group, self.typical):
            values[followers.rows] = values[followers.leaders]

    def mark_copies(self, copies: Followers) -> None:
        """Leave these rows out. Only one that would have been kept is called a duplicate."""
        self.reason[copies.rows[self.keep[copies.rows]]] = CODE[reasons.DUPLICATE]
        self.keep[copies.rows], self.new[copies.rows] = False, -1
        self.duplicate_of[copies.rows] = copies.leaders
        chained = copies.rows[self.duplicate_of[copies.leaders] >= 0]
        self.duplicate_of[chained] = self.duplicate_of[self.duplicate_of[chained]]

    def tables(self, labels: pd.Categorical, names: pd.Index, notes: list[str]) -> Decided:
        accepted = self.keep | (self.reason == CODE[reasons.DUPLICATE])
        self.group[accepted], self.typical[~accepted] = 0, np.nan
        as_label = np.r_[labels.categories.get_indexer(names), 0].astype(labels.codes.dtype)
        decisions = {
            "label": labels,
            "keep": self.keep,
            "score": self.score,
            "reason": pd.Categorical.from_codes(self.reason, pd.Index(reasons.ALL, dtype="str")),
            "new_label": pd.Categorical.from_codes(as_label[self.new], dtype=labels.dtype),
            "duplicate_of": self.duplicate_of,
            "group": self.group,
            "typical": self.typical.astype(np.float32),
        }
        merged = self.into != np.arange(len(names))
        folders = {
            "label": names,
            "garbage": self.garbage,
            "merged_into": names[self.into].where(merged, ""),
            "review": self._review(names),
        }
        frames = pd.DataFrame(decisions, copy=False), pd.DataFrame(folders)
        return Decided(*frames, notes, self._pairs(names))

    def _review(self, names: pd.Index) -> pd.Index:
        """Why a person should look at each folder, or nothing. Later lines overrule earlier."""
        review = np.full(len(names), "", object)
        review[self.doubts.get(reasons.SECOND_REMOVED, [])] = reasons.SECOND_REMOVED
        one, other, _, _, shared = self.links
        for i in np.flatnonzero(self.into[one] != self.into[other])[::-1]:
            why = reasons.SHARES_PHOTO if shared[i] else reasons.MAYBE_SAME
            review[one[i]], review[other[i]] = why + names[other[i]], why + names[one[i]]
        for why in reversed(REVIEW_ORDER):
            review[self.doubts.get(why, [])] = why
        return pd.Index(review, dtype="str")

    def _pairs(self, names: pd.Index) -> pd.DataFrame:
        one, other, logit, named, shared = self.links
        merged = self.into[one] == self.into[other]
        verb = np.where(merged, "match", "are alike")
        why = np.where(named, "the faces and the names ", "the faces ") + verb
        pairs = {
            "label": names[one],
            "other_label": names[other],
            "score": torch.tensor(logit, dtype=torch.float32).sigmoid().numpy(),
            "merged": merged,
            "why": pd.Index(np.where(shared & ~merged, "they share a photo", why), dtype="str"),
        }
        return pd.DataFrame(pairs)
