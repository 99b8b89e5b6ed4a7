"""What holds whatever the network says. Each rule changes the scores `p` of the input rows.

The constants were set on held-out training people.
"""

import numpy as np
import torch
from torch import Tensor

from facegraph import reasons
from facegraph.core.default.network import Opinion
from facegraph.core.default.texture import isotropic
from facegraph.core.folders import LEAST, Batch, Folders
from facegraph.core.people.census import Census
from facegraph.core.people.copies import BURST_VOTES
from facegraph.core.people.groups import splits
from facegraph.core.people.measure import STRANGERS, Gallery, Question

WORTH_ASKING = 0.75  # two sides of a folder that are more alike than this are one person
MOST_PEOPLE = 6  # that are parted from one folder, one after another
# A folder's odd side stays if the network's mean logit for its images, up to TRUST, plus MEASURE
# times the measure's logit passes a bar. The network is lenient where a set looks clean.
TRUST, MEASURE = 4.5, 0.3
BARS = (3.0, 1.0)  # in a clean set, and in a noisy one
CLEAN, NOISY = 0.06, 0.2  # the share of the images that such sets lose
SURE = 1.0  # a side that is nearer to the bar than this is a close call
TWO_PEOPLE = -1.5  # the measure's logit; masks and childhood take one person's sides to -1.4
CLOSE = 0.75  # a rejected group of this share of the kept one makes a folder too close to call
# A folder's tightness, as a share of the usual. Only masks take a person's below the first.
LOOSE, SCATTERED = 0.45, 0.25
# A centre's cosine to a known embedder's junk: people reach 0.4, and junk 0.87 or more.
PLAIN_FACE, PLAIN_JUNK = 0.5, 0.8
# An unknown embedder can put a real person beside its junk, and in a nearly clean set the oddest
# folder often is one. A garbage logit must pass a margin; short of it the folder is only reviewed.
MARGINS = (3.0, 7.0)  # in a noisy set, and in a clean one
REVIEW_ONLY = 0.3  # a garbage score that lists a folder and keeps it


def garbage(
    folders: Folders, census: Census, p: np.ndarray, opinion: Opinion, detected: np.ndarray | None
) -> np.ndarray:
    """Each folder's garbage score. A folder that plainly shows one face is never dropped."""
    centres, judged = census.centres, folders.sizes >= LEAST
    kept = folders.count(p > 0.5)
    one_group = (centres.tightness() > SCATTERED).cpu().numpy() & (kept >= LEAST)
    logit = opinion.garbage
    head = logit.sigmoid().cpu().numpy()
    if (junk := census.space.junk) is not None:
        near = torch.cat([part.float() @ junk.T for part in centres.direction.split(4096)]).amax(1)
        plain_junk = (40 * (near - PLAIN_JUNK)).sigmoid().cpu().numpy()
        face = one_group & (near < PLAIN_FACE).cpu().numpy()
        score = head
    else:
        noise = noise_rate(folders, p, judged & (head < 0.5))
        margin = np.clip(MARGINS[1] * (0.15 - noise) / 0.1, *MARGINS)
        score = np.maximum((logit - margin).sigmoid().cpu().numpy(), head.clip(max=REVIEW_ONLY))
        plain_junk = np.zeros_like(score)
        face = one_group & isotropic(opinion.texture, centres.direction.shape[1]).cpu().numpy()
    if detected is not None:
        face |= one_group & (2 * folders.count(detected & (p > 0.5)) > folders.sizes)
    score, census.faces = np.where(face, score.clip(max=REVIEW_ONLY), score), face
    return (np.maximum(score, plain_junk) * judged).astype(np.float32)


def outvote_bursts(folders: Folders, census: Census, p: np.ndarray) -> None:
    """A burst of frames is tight, but it has few votes: a larger group takes its place."""
    kept = folders.count(folders.rows[p[folders.rows] > 0.5])
    outvoted = folders.only((kept > 0) & (kept <= BURST_VOTES) & (census.rivals > BURST_VOTES))
    p[outvoted.rows] = np.where(census.group[outvoted.rows] == 1, 0.75, 0.25 * p[outvoted.rows])
    census.recount(outvoted, p > 0.5)


def part_strangers(
    folders: Folders, census: Census, p: np.ndarray, garbage: np.ndarray, noise: float
) -> None:
    """A folder never keeps two groups that are two people: the smaller goes."""
    doubt = census.doubts.setdefault(reasons.MAYBE_TWO, np.zeros(len(folders), bool))
    if not len(folders.rows):
        return
    gallery = Gallery(census.centres, torch.from_numpy(garbage <= 0.5).to(folders.device))
    visited, keep, bar = folders, p > 0.5, float(np.interp(noise, (CLEAN, NOISY), BARS))
    for _ in range(MOST_PEOPLE):
        parted = np.zeros(len(folders), bool)
        for batch in folders.where(keep).batches("Groups"):
            side, logit = _oddest_side(batch, gallery, batch.spread(p), bar)
            removed = batch.collect(side & (logit <= 0)[:, None])
            p[batch.rows[removed]] = batch.collect(side * logit.sigmoid()[:, None])[removed]
            parted[batch.folders] |= (logit <= 0).cpu().numpy()
            doubt[batch.folders] |= ((logit.abs() < SURE) & (side.sum(1) > 2)).cpu().numpy()
        folders, keep = folders.only(parted), p > 0.5
    census.recount(visited, keep)


def _oddest_side(batch: Batch, gallery: Gallery, p: Tensor, bar: float) -> tuple[Tensor, Tensor]:
    """The images (B, m) most likely to be a second person, and the logit (B,) that they are not."""
    z = gallery.space.project(batch.x)[0]
    sides, likeness = splits(z @ z.mT, batch.mask, tries=6)
    sizes = sides.sum(2)
    b, k = (likeness < WORTH_ASKING).nonzero().T
    own = torch.from_numpy(batch.folders).to(z.device)[b]
    odd, rest = (
        gallery.groups((side.float() @ z)[b, k], side.sum(2)[b, k], own)
        for side in (sides, batch.mask[:, None] & ~sides)
    )
    trust = (sides * p.logit(1e-4)[:, None]).sum(2) / sizes.clamp(1)
    logits = torch.full_like(likeness, torch.inf)
    measured = gallery.same_person(odd, rest, Question.WITHIN)
    logits[b, k] = trust[b, k].clamp(max=TRUST) + MEASURE * measured - bar
    # Of a larger side the measure has seen enough, and no trust of the network's outweighs it.
    larger = sizes > 4
    overruled = torch.minimum(logits[b, k], SURE * (1 - measured / TWO_PEOPLE))
    logits[b, k] = torch.where(larger[b, k], overruled, logits[b, k])
    # The likeness of a very small side is uncertain, so it has to be lower to count.
    strangers = (sizes > 2) & (likeness < torch.where(larger, STRANGERS, STRANGERS / 2))
    logit, oddest = torch.where(strangers, logits.clamp(max=-3), logits).min(1)
    return sides[torch.arange(len(z), device=z.device), oddest], logit


def noise_rate(folders: Folders, p: np.ndarray, among: np.ndarray) -> float:
    """The share of the images in these folders (a mask) that are rejected."""
    return 1 - folders.count(p > 0.5)[among].sum() / max(folders.sizes[among].sum(), 1)


def close_calls(folders: Folders, census: Census, p: np.ndarray, kept: np.ndarray) -> None:
    """The larger group is kept, but as its lead shrinks, the scores of both approach a half."""
    share = np.where(census.rivals > 1, census.rivals / kept.clip(1), 0)
    rows = folders.only(share > 0.5).rows
    rows = rows[(p[rows] > 0.5) | (census.group[rows] == 1)]
    p[rows] = 0.5 + (p[rows] - 0.5) * np.tanh(6 * (1 - share[folders.codes[rows]])).clip(0.02)
    census.doubts[reasons.TOO_CLOSE] = share >= CLOSE
    census.doubts[reasons.SECOND_REMOVED] = (share >= 0.4) & (census.rivals >= 5)


def too_few(folders: Folders, census: Census, p: np.ndarray, garbage: np.ndarray) -> None:
    """Folders of one or two are kept unjudged. Their scores say how far to trust them."""
    judged = (folders.sizes >= LEAST) & (garbage <= 0.5)
    p[folders.only(folders.sizes == 1).rows] = np.clip(
        1 - noise_rate(folders, p, judged), 0.5, 0.95
    )
    two = folders.sizes == 2
    p[folders.only(two).rows] = 0.99
    unlike = two & (census.centres.tightness() < WORTH_ASKING).cpu().numpy()
    doubt = census.doubts.setdefault(reasons.MAYBE_TWO, np.zeros(len(folders), bool))
    if not unlike.any():
        return
    gallery = Gallery(census.centres, torch.from_numpy(garbage <= 0.5).to(folders.device))
    for batch in folders.only(unlike).batches("Pairs"):
        z, own = (
            census.space.project(batch.x)[0],
            torch.from_numpy(batch.folders).to(folders.device),
        )
        one, other = gallery.images(z[:, 0], own), gallery.images(z[:, 1], own)
        same = gallery.same_person(one, other, Question.WITHIN).sigmoid().cpu().numpy()
        p[batch.rows] = (0.5 + 0.49 * same).repeat(2)  # of two people, either may be the right one
        doubt[batch.folders] = same < 0.5
