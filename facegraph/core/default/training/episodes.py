"""Training sets for the default: every kind of noise, seen through made-up embedders."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations

import numpy as np
import torch

from facegraph.core.default.training.sources import Source, log_uniform
from facegraph.core.population import Population
from facegraph.core.simulate import SCENARIOS, Case, Noise, Pool, simulate
from facegraph.core.space import FEW

REMIXES = ((70, 30, 1000), (400, 8, 40))  # people, and the least and most photos of each
SHARES = (0.76, 0.1, 0.14)  # of the sets, drawn from the pools as they are and from each remix
IMAGES = 3500  # about the most right images in a set


def random_noise(rng: np.random.Generator) -> Noise:
    """Any rate from none to 80%, in any mixture."""

    def one_of[T](values: list[T], p: list[float] | None = None) -> T:
        return values[rng.choice(len(values), p=p)]

    kind = rng.random()
    if kind < 0.3:  # as published sets are: nearly clean, with a few very bad folders
        noise = Noise(
            outliers=rng.uniform(0.05, 0.5),
            flips=one_of([0, 0.05]),
            garbage=one_of([0, 0.02]),
            spread=rng.random(),
            affected=log_uniform(rng, 0.02, 0.5),
            grouped=one_of([0, 0.5, 1, 1]),
            lookalikes=0.5 * rng.random(),
            rival=one_of([0.6, 1]),
            junk=one_of([0, 0.1]),
        )
    elif kind < 0.64:
        noise = SCENARIOS[one_of(list(SCENARIOS), p=[0.15, 0.35, 0.2, 0.15, 0.15])]
    else:
        rate = rng.uniform(0.05, 0.8) if rng.random() < 0.7 else log_uniform(rng, 0.003, 0.15)
        flips = one_of([0, rng.random()], p=[0.25, 0.75])
        least = int(rng.integers(1, 9))
        noise = Noise(
            outliers=rate * (1 - flips),
            flips=rate * flips,
            garbage=one_of([0, rng.uniform(0, 0.15)], p=[0.35, 0.65]),
            spread=one_of([0, rng.random(), 1]),
            grouped=one_of([0, rng.random()], p=[0.4, 0.6]),
            lookalikes=rng.random(),
            rival=one_of([0.4, 0.6, 1]),
            junk=one_of([0, rng.uniform(0, 0.25)]),
            signals=(least, least + int(rng.integers(1, 25))) if rng.random() < 0.4 else None,
        )
    return replace(noise, splits=one_of([0, rng.uniform(0, 0.3)], p=[0.7, 0.3]))


class Episodes:
    """Draws noisy sets from pools. Pools with equal `person` arrays show the same images."""

    def __init__(self, pools: Sequence[Pool], rng: np.random.Generator) -> None:
        real, self.rng = [Source(pool, rng) for pool in pools], rng
        self.sources = real + [source.remixed(*sizes) for sizes in REMIXES for source in real]
        for source, other in permutations(self.sources, 2):
            if np.array_equal(source.pool.person, other.pool.person):
                source.twins.append(other)
        people = np.array([len(pool.members) for pool in pools]) ** 0.3
        self.odds = np.outer(SHARES, people / people.sum()).ravel()

    def reseed(self, seed: Sequence[int]) -> None:
        """Make the next draws depend on this seed alone."""
        self.rng.bit_generator.state = np.random.default_rng(seed).bit_generator.state
        for source in self.sources:
            source.noise.manual_seed(int(self.rng.integers(2**31)))

    def draw(self) -> tuple[Case, Population | None]:
        """A noisy set, and its embedder's statistics if the cleanser may know them."""
        rng = self.rng
        source, noise = self.sources[rng.choice(len(self.sources), p=self.odds)], random_noise(rng)
        known = source.known
        folders = round(log_uniform(rng, *((1, 12) if rng.random() < 0.16 else (12, 260))))
        photos = (source.pool.person >= 0).sum() / len(source.pool.members)
        folders = min(folders, max(1, int(IMAGES / photos)))
        if rng.random() < 0.2:  # garbage classes resemble each other, and so do these folders
            noise = replace(noise, splits=min(1, log_uniform(rng, 1, 6) / folders), ways=8)
        if rng.random() < (0.3 if folders < 25 else 0.04):  # much junk, or junk among few folders
            noise = replace(noise, garbage=rng.uniform(0.05, 0.3 if folders < 25 else 0.7))
        if rng.random() < 0.06:
            return simulate(self._ideal(max(2, folders // 2)), noise, seed=rng), None
        case = simulate(source.pool, noise, seed=rng, folders=folders)
        named = len(case.owner) < 2 or rng.random() < (0.4 if len(case.owner) < FEW else 0.15)
        x = source.images(case, new_junk=rng.random() < (0.2 if named else 0.55))
        x = x + known.mean if named or rng.random() < 0.4 else source.disguise(x, case)
        if not named and rng.random() < 0.12:  # raw vectors of unequal lengths, shifted far away
            lengths = np.linalg.norm(source.pool.embeddings[case.rows].astype("f4"), axis=1)
            x = x * torch.from_numpy(lengths / lengths.mean())[:, None] + rng.uniform(0.1, 2)
        return replace(case, embeddings=x.numpy()), known if named else None

    def _ideal(self, folders: int) -> Pool:
        """People as round clouds, and junk with no structure: here no photo is a hard one."""
        rng = self.rng
        width, images = round(log_uniform(rng, 16, 300)), round(log_uniform(rng, 4, 40))
        person = np.r_[np.arange(2 * folders + 1).repeat(images), [-1] * 200]
        centres = rng.standard_normal((2 * folders + 2, width))
        centres[-1] *= rng.uniform(0, 0.1)
        scatter = log_uniform(rng, 0.1, 0.3 * width**0.35)
        return Pool(centres[person] + scatter * rng.standard_normal((len(person), width)), person)
