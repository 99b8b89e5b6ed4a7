"""Noisy data sets with known truth, made by refiling cleanly labelled images."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from facegraph.errors import FaceGraphError

JUNK = -1  # the `person` of an image that shows nobody


@dataclass(frozen=True)
class Pool:
    """Cleanly labelled images. Junk has a negative `person`: -1, -2 and so on, one per kind."""

    embeddings: np.ndarray  # (n, d)
    person: np.ndarray  # (n,) integers

    @cached_property
    def members(self) -> dict[int, np.ndarray]:
        """The rows of each person and of each kind of junk."""
        order = np.argsort(self.person, kind="stable")
        names, starts = np.unique(self.person[order], return_index=True)
        return dict(zip(names.tolist(), np.split(order, starts[1:]), strict=True))

    @cached_property
    def lookalikes(self) -> dict[int, np.ndarray]:
        """For each person, the five others whose mean embedding is nearest."""
        people = np.array([p for p in self.members if p >= 0])
        x = self.embeddings.astype(np.float32)
        x /= np.linalg.norm(x, axis=1, keepdims=True) + 1e-9
        centres = np.stack([x[self.members[p]].mean(0) for p in people])
        centres -= centres.mean(0)
        centres /= np.linalg.norm(centres, axis=1, keepdims=True) + 1e-9
        return {
            int(p): people[np.argsort(-centres @ centre)[1:6]]
            for p, centre in zip(people, centres, strict=True)
        }


@dataclass(frozen=True)
class Noise:
    """What goes wrong. The defaults are the paper's main setting."""

    outliers: float = 0.3  # share of a folder that shows people who have no folder
    flips: float = 0.3  # share of a folder that shows the people of other folders
    garbage: float = 0.1  # share of folders that hold only junk, of one kind each
    # The rest is what the web adds.
    spread: float = 0.0  # each folder scales its noise by a factor within 1 +- spread
    affected: float = 1.0  # share of folders with that much noise; the others are nearly clean
    grouped: float = 0.0  # share of the wrong faces that come as one to three people's groups
    lookalikes: float = 0.0  # chance that such a group is one of the owner's look-alikes
    rival: float = 0.6  # a wrong person's most images in a folder, over the owner's
    junk: float = 0.0  # share of the outliers that is stray junk
    duplicates: float = 0.0  # share of images that are filed again as a near copy
    splits: float = 0.0  # share of people who are split over several folders
    ways: int = 2  # the most folders that one of them gets
    signals: tuple[int, int] | None = None  # least and most right images a folder, if capped


SCENARIOS = {
    "paper": Noise(),
    "web": Noise(0.3, 0.08, 0.05, spread=1, grouped=0.75, lookalikes=0.8, junk=0.08),
    "small": Noise(0.08, 0.24, 0.05, spread=1, rival=0.34, signals=(3, 8)),
    "light": Noise(0.015, 0.015, 0),
    "clean": Noise(0, 0, 0),
}


@dataclass(frozen=True)
class Case:
    """A noisy data set with its truth, one entry per image."""

    embeddings: np.ndarray  # (n, d)
    rows: np.ndarray  # the pool's row
    label: np.ndarray  # the folder it is filed under, numbered from 0
    person: np.ndarray  # who it shows, as the pool numbers them, or JUNK
    owner: np.ndarray  # (folders,) each folder's person, or JUNK for a garbage class

    @property
    def signal(self) -> np.ndarray:
        """Filed under the right name."""
        return (self.person == self.owner[self.label]) & (self.person != JUNK)

    @property
    def flip(self) -> np.ndarray:
        """Shows the person of another folder."""
        return ~self.signal & (self.person != JUNK) & np.isin(self.person, self.owner)

    @property
    def garbage(self) -> np.ndarray:
        """Lies in a garbage class."""
        return self.owner[self.label] == JUNK

    @property
    def home(self) -> np.ndarray:
        """The first folder of the image's person, or -1 for outliers and junk."""
        first = {p: folder for folder, p in reversed(list(enumerate(self.owner))) if p != JUNK}
        return np.array([first.get(p, -1) for p in self.person], dtype=np.int64)


class _Deck:
    """Deals a pool's images in random order, each at most once."""

    def __init__(self, pool: Pool, people: list[int], rng: np.random.Generator) -> None:
        self.rng = rng
        self.left = {p: rng.permutation(pool.members[p]).tolist() for p in people}

    def deal(self, person: int, count: int) -> list[int]:
        cards = self.left.get(person, [])
        return [cards.pop() for _ in range(min(count, len(cards)))]

    def mixed(self, people: list[int]) -> list[int]:
        """All that is left of these people, shuffled together."""
        rows = [row for p in people for row in self.left[p]]
        self.rng.shuffle(rows)
        return rows


def simulate(
    pool: Pool,
    noise: Noise = SCENARIOS["paper"],
    *,
    seed: int | np.random.Generator = 0,
    folders: int | None = None,
) -> Case:
    """Give `folders` people a folder each (by default as many as leave enough outliers).

    No image is used twice, and a folder's own person stays its largest group. A small pool can
    therefore fall short of the rates asked for, and a pool with no junk has no garbage classes.
    """
    rng = np.random.default_rng(seed)
    everyone = rng.permutation([p for p in pool.members if p >= 0]).tolist()
    kinds = [p for p in pool.members if p < 0]
    if not everyone or noise.outliers + noise.flips >= 1:
        raise FaceGraphError("simulating needs a person, and outliers + flips below 1")
    most = max(1, int(len(everyone) / (1 + 1.1 * noise.outliers)))
    owners = everyone[: min(most, folders or most)]
    outsiders = everyone[len(owners) :]
    deck = _Deck(pool, everyone + kinds, rng)

    rate = noise.outliers + noise.flips
    filed, wanted = [], []  # per folder: its rows, and how many wrong ones it still needs
    for person in owners:
        own = min(rate * (1 + noise.spread * rng.uniform(-1, 1)), max(rate, 0.8))
        if noise.affected < 1 and rng.random() > noise.affected:
            own *= 0.1 * rng.random() ** 8
        count = max(2, round(len(pool.members[person]) * (1 - own)))
        if noise.signals:
            count = min(count, int(rng.integers(noise.signals[0], noise.signals[1] + 1)))
        filed.append(deck.deal(person, count))
        wanted.append(int(len(filed[-1]) * own / (1 - own) + rng.random()))
    caps = [max(1, int(noise.rival * len(rows))) for rows in filed]

    for f, person in enumerate(owners if noise.grouped and len(everyone) > 1 else []):
        shares = rng.dirichlet(np.ones(rng.integers(1, 4))) * noise.grouped * wanted[f]
        alike = rng.random() < noise.lookalikes
        others = pool.lookalikes[person] if alike else rng.permutation(outsiders or owners)[:3]
        fullest = sorted(rng.permutation(others), key=lambda p: -len(deck.left[p]))
        for other, share in zip((p for p in fullest if p != person), shares, strict=False):
            group = deck.deal(other, min(round(share), caps[f], wanted[f]))
            filed[f] += group
            wanted[f] -= len(group)

    garbage = []
    for _ in range(int(len(owners) * noise.garbage / (1 - noise.garbage) + rng.random())):
        like = rng.integers(len(owners))
        size = len(filed[like]) + wanted[like]
        dealt = deck.deal(int(rng.choice(kinds)), size) if kinds else []
        garbage += [dealt] if dealt else []

    sources = deck.mixed(owners), deck.mixed(outsiders), deck.mixed(kinds)
    for f in rng.permutation(len(owners)):
        flips = int(wanted[f] * noise.flips / rate + rng.random()) if rate else 0
        junk = rng.binomial(wanted[f] - flips, noise.junk)
        seen = pool.person[filed[f]].tolist()
        for source, count in zip(sources, (flips, wanted[f] - flips - junk, junk), strict=True):
            refused: list[int] = []
            while count and source and len(refused) < 200:
                who = pool.person[row := source.pop()]
                if who == owners[f] or (who >= 0 and seen.count(who) >= caps[f]):
                    refused.append(row)
                else:
                    filed[f].append(row)
                    seen.append(who)
                    count -= 1
            source[:0] = refused

    for f in np.flatnonzero(rng.random(len(owners)) < noise.splits).tolist():
        ways = 2 if noise.ways == 2 else rng.integers(2, noise.ways + 1)
        if (parts := min(ways, (pool.person[filed[f]] == owners[f]).sum() // 3)) > 1:
            by_person = sorted(filed[f], key=lambda row: pool.person[row])
            filed[f], *rest = (by_person[i::parts] for i in range(parts))
            filed += rest
            owners += [owners[f]] * len(rest)

    filed += garbage
    label = np.repeat(np.arange(len(filed)), [len(rows) for rows in filed])
    rows = np.concatenate(filed)
    again = np.flatnonzero(rng.random(len(rows)) < noise.duplicates)
    rows, label = np.r_[rows, rows[again]], np.r_[label, label[again]]
    x = pool.embeddings[rows].astype(np.float32)
    x[len(x) - len(again) :] += 0.08 * x.std(0) * rng.standard_normal((len(again), x.shape[1]))
    owner = np.array(owners + [JUNK] * len(garbage))
    return Case(x, rows, label, np.maximum(pool.person[rows], JUNK), owner)
