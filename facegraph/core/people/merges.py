"""Merging the folders of one person. The constants were set on held-out training people."""

from typing import NamedTuple

import numpy as np
import torch

from facegraph.core.folders import Folders
from facegraph.core.people.census import Census
from facegraph.core.people.copies import CopyFinder
from facegraph.core.people.links import components
from facegraph.core.people.measure import NEAR, STRANGERS, Gallery, Question, likeness
from facegraph.core.people.names import Names

# Logits of "one person" above which...
MERGE = (2.5, 1.0)  # two folders become one, where the embedder is weak and where it is strong
MERGE_OF_FEW = 3.0  # the same, where one has so few photos that a look-alike's can match
SUGGEST = -1.5  # they are listed for review
TOLERATE = -7.0  # they may share a class, when other folders join them
WEAK, STRONG = 5.0, 6.5  # one person's cosine, in strangers' deviations: dlib's and SFace's
FEW_PHOTOS = (2, 5)  # from the first to the second, MERGE_OF_FEW gives way to MERGE
NAME = 4.0  # what matching names add: never enough for faces that do not match
MOST_MEMBERS = 16  # of each class, that are compared when two classes would join


class Links(NamedTuple):
    """Pairs of folders that may be one person."""

    one: np.ndarray
    other: np.ndarray
    logit: np.ndarray
    named: np.ndarray  # their names match
    shared: np.ndarray  # they hold the same photo


class Merged(NamedTuple):
    into: np.ndarray  # (folders,) the folder whose label each one takes
    links: Links  # the merges and the candidates, best first
    copies: tuple[np.ndarray, np.ndarray]  # pairs of rows that are one photo under two labels
    evidence: np.ndarray  # (folders,) kept images that no other folder has
    gallery: Gallery


def merge(
    folders: Folders,
    census: Census,
    keep: np.ndarray,
    sound: np.ndarray,
    names: Names,
    finder: CopyFinder,
) -> Merged:
    """`keep` marks the kept input rows, and `sound` the folders whose person is not in doubt."""
    usable = torch.from_numpy(sound).to(folders.device)
    gallery = Gallery(census.centres, usable)
    one, other, logit = _candidates(gallery, folders.chunk)
    named = np.array([names.match(a, b) for a, b in zip(one, other, strict=True)], bool)
    likely = logit + NAME * named > SUGGEST
    one, other, logit, named = one[likely], other[likely], logit[likely], named[likely]

    # A photo filed under two people is no evidence that they are one: ask again without it.
    linked = np.zeros(len(folders), bool)
    linked[one] = linked[other] = True
    circle = np.where(linked, components(one, other, len(folders)), -1).astype(np.int32)
    together = circle[folders.codes]
    together[~keep] = -1
    suspects, copied = finder.across(folders.refiled(together), folders.codes)
    del together
    ends = folders.codes[suspects.first].astype(np.int64), folders.codes[suspects.second]
    shared = np.isin(_key(one, other), _key(*ends)[copied])
    own = keep.copy()
    own[suspects.first] = own[suspects.second] = False
    evidence = folders.count(own)
    if len(copied):
        touched = np.isin(np.arange(len(folders)), ends)
        census.recount_centres(folders.only(touched), own)
        gallery = Gallery(census.centres, usable)
        again = touched[one] | touched[other]
        logit[again] = _logits(gallery, one[again], other[again], folders.chunk)[0]
        logit[(evidence[one] == 0) | (evidence[other] == 0)] = 0  # there is no telling

    logit = logit + NAME * named
    links = Links(one, other, logit, named, shared)
    links = Links(*(field[np.argsort(-logit, kind="stable")] for field in links))
    # One photo is too little to give a folder another name on, unless the names agree too.
    photos = np.minimum(evidence[links.one], evidence[links.other])
    enough = photos > 1 - links.named
    bar = np.maximum(
        np.interp(census.space.same / census.space.spread, (WEAK, STRONG), MERGE),
        np.interp(photos, FEW_PHOTOS, (MERGE_OF_FEW, min(MERGE))),
    )
    into = _classes(gallery, links, enough & (links.logit > bar), folders.count(keep), names)
    listed = (links.logit > SUGGEST) | links.shared
    copies = suspects.first[copied], suspects.second[copied]
    return Merged(into, Links(*(field[listed] for field in links)), copies, evidence, gallery)


def _key(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """One number for an unordered pair."""
    return np.minimum(one, other).astype(np.int64) << 32 | np.maximum(one, other)


def _candidates(gallery: Gallery, chunk: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each pair of folders that could still be listed if their names matched, once."""
    found = []
    for numbers in gallery.usable.nonzero()[:, 0].split(chunk):
        logit, near = gallery.matches(gallery.folders(numbers), Question.FOLDERS, NEAR)
        i, k = (logit > SUGGEST - NAME).nonzero().T
        found.append([values.cpu().numpy() for values in (numbers[i], near[i, k], logit[i, k])])
    one, other, logits = map(np.concatenate, zip(*found, strict=True))
    once = np.unique(_key(one, other), return_index=True)[1]
    return one[once], other[once], logits[once]


def _logits(
    gallery: Gallery, one: np.ndarray, other: np.ndarray, chunk: int
) -> tuple[np.ndarray, np.ndarray]:
    """The logit and the likeness of these pairs of folders."""
    found = []
    pairs = torch.from_numpy(np.stack([one, other])).to(gallery.usable.device)
    for ends in pairs.split(chunk, dim=1):
        a, b = map(gallery.folders, ends)
        found.append(torch.stack([gallery.same_person(a, b, Question.FOLDERS), likeness(a, b)]))
    logit, alike = torch.cat(found, 1).cpu().numpy()
    return logit, alike


def _classes(
    gallery: Gallery, links: Links, accepted: np.ndarray, sizes: np.ndarray, names: Names
) -> np.ndarray:
    """Follow the accepted links, best first. Two classes join only if all their folders agree."""
    into = np.arange(len(sizes))
    members: dict[int, list[int]] = {}
    for one, other in zip(links.one[accepted], links.other[accepted], strict=True):
        if (a := int(into[one])) == (b := int(into[other])):
            continue
        ours, theirs = members.get(a, [a]), members.get(b, [b])
        if len(ours) + len(theirs) > 2 and not _agree(gallery, ours, theirs, names):
            continue
        if len(ours) < len(theirs):
            a, b, ours, theirs = b, a, theirs, ours
        members[a] = ours + theirs
        members.pop(b, None)
        into[theirs] = a
    for group in members.values():
        into[group] = names.plainest(sorted(group, key=lambda folder: (-sizes[folder], folder)))
    return into


def _agree(gallery: Gallery, ours: list[int], theirs: list[int], names: Names) -> bool:
    one, other = np.meshgrid(
        *(group[:: 1 + len(group) // MOST_MEMBERS] for group in (ours, theirs))
    )
    one, other = one.ravel(), other.ravel()
    logit, alike = _logits(gallery, one, other, len(one))
    logit += NAME * np.array([names.match(a, b) for a, b in zip(one, other, strict=True)])
    return bool(alike.min() > STRANGERS and logit.min() > TOLERATE and logit.mean() > SUGGEST)
