"""Training sets for the default: every kind of noise, seen through made-up embedders."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from facegraph.core.population import Population
from facegraph.core.simulate import SCENARIOS, Case, Noise, Pool, simulate
from facegraph.core.space import FEW


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def random_noise(rng: np.random.Generator) -> Noise:
    """Any rate from none to 80%, in any mixture."""
    kind = rng.random()
    if kind < 0.14:  # a clean set with a few bad folders, where the set's context misleads
        noise = Noise(
            outliers=rng.uniform(0.1, 0.55),
            flips=rng.choice([0, 0.05]),
            garbage=rng.choice([0, 0.02]),
            spread=rng.random(),
            affected=_log_uniform(rng, 0.03, 0.4),
            grouped=rng.choice([0.5, 1, 1]),
            lookalikes=0.5 * rng.random(),
            rival=rng.choice([0.6, 1]),
        )
    elif kind < 0.55:
        noise = SCENARIOS[rng.choice(list(SCENARIOS), p=[0.15, 0.35, 0.2, 0.15, 0.15])]
    else:
        rate = rng.uniform(0.05, 0.8) if rng.random() < 0.7 else _log_uniform(rng, 0.003, 0.15)
        flips = rng.choice([0, rng.random()], p=[0.25, 0.75])
        least = int(rng.integers(1, 9))
        noise = Noise(
            outliers=rate * (1 - flips),
            flips=rate * flips,
            garbage=rng.choice([0, rng.uniform(0, 0.15)], p=[0.35, 0.65]),
            spread=rng.choice([0, rng.random(), 1]),
            grouped=rng.choice([0, rng.random()], p=[0.4, 0.6]),
            lookalikes=rng.random(),
            rival=rng.choice([0.4, 0.6, 1]),
            junk=rng.choice([0, rng.uniform(0, 0.25)]),
            signals=(least, least + int(rng.integers(1, 25))) if rng.random() < 0.4 else None,
        )
    return replace(noise, splits=rng.choice([0, rng.uniform(0, 0.3)], p=[0.7, 0.3]))


class Episodes:
    """Draws noisy sets from pools. Pools with equal `person` arrays show the same images."""

    def __init__(self, pools: Sequence[Pool], rng: np.random.Generator) -> None:
        self.pools, self.rng = pools, rng
        self.noise = torch.Generator().manual_seed(int(rng.integers(2**31)))
        self.units = [normalize(torch.from_numpy(pool.embeddings).float()) for pool in pools]
        self.populations = [Population.fit(pool) for pool in pools]
        self.twins = [
            [
                j
                for j, other in enumerate(pools)
                if j != i and np.array_equal(other.person, p.person)
            ]
            for i, p in enumerate(pools)
        ]
        self.clarity = [self._clarity(x, pool) for x, pool in zip(self.units, pools, strict=True)]
        people = np.array([len(pool.members) for pool in pools]) ** 0.4
        self.odds = people / people.sum()

    @staticmethod
    def _clarity(x: Tensor, pool: Pool) -> Tensor:
        """Each image's cosine to its own person's centre."""
        z, clarity = normalize(x - x.mean(0)), torch.zeros(len(x))
        for rows in pool.members.values():
            clarity[rows] = z[rows] @ normalize(z[rows].sum(0), dim=0)
        return clarity.clamp(0, 1)

    def draw(self, aliases: bool = False) -> tuple[Case, Population | None]:
        """A noisy set, and its embedder's statistics if the cleanser may know them.

        With `aliases`, it often has a few people who are each spread over up to eight folders.
        """
        rng = self.rng
        i = int(rng.choice(len(self.pools), p=self.odds))
        pool, noise = self.pools[i], random_noise(rng)
        folders = round(_log_uniform(rng, *((1, 12) if rng.random() < 0.25 else (12, 220))))
        if aliases and rng.random() < 0.55:
            noise = replace(noise, splits=min(1, _log_uniform(rng, 1, 6) / folders), ways=8)
        if rng.random() < 0.07:
            return simulate(self._ideal(max(2, folders // 2)), noise, seed=rng), None
        if rng.random() < 0.04:  # no real person here has a thousand photos
            x = self.populations[i].draw(12, round(_log_uniform(rng, 100, 1000)), self.noise)
            pool = Pool(x.flatten(0, 1).numpy(), np.arange(12).repeat(x.shape[1]))
            return simulate(pool, noise, seed=rng, folders=min(folders, 4)), self.populations[i]
        case = simulate(pool, noise, seed=rng, folders=folders)
        case = replace(case, embeddings=self._harden(i, case).numpy())
        if len(case.owner) < 2 or rng.random() < (0.4 if len(case.owner) < FEW else 0.15):
            known = self.populations[i]  # and some kinds of junk are new to it
            return case, known._replace(
                junk=known.junk[(rng.random(len(known.junk)) < 0.85).nonzero()]
            )
        return replace(case, embeddings=self._embed(i, case).numpy()), None

    def _ideal(self, folders: int) -> Pool:
        """People as round clouds, and junk with no structure: here no photo is a hard one."""
        rng = self.rng
        width, images = round(_log_uniform(rng, 16, 300)), round(_log_uniform(rng, 4, 40))
        person = np.r_[np.arange(2 * folders + 1).repeat(images), [-1] * 200]
        centres = rng.standard_normal((2 * folders + 2, width))
        centres[-1] *= rng.uniform(0, 0.1)
        scatter = _log_uniform(rng, 0.1, 0.3 * width**0.35)
        return Pool(centres[person] + scatter * rng.standard_normal((len(person), width)), person)

    def _harden(self, i: int, case: Case) -> Tensor:
        """The case's images as a harder data set would have them."""
        rng, x, known = self.rng, self.units[i][case.rows], self.populations[i]
        real = case.person >= 0
        junk = np.flatnonzero(self.pools[i].person < 0)
        if len(junk) and rng.random() < 0.2:  # poor photos, which lie part of the way to junk
            poor = np.flatnonzero(real & (rng.random(len(x)) < rng.uniform(0, 0.7) ** 2))
            blend = torch.from_numpy(rng.uniform(0.15, 0.65, (len(poor), 1))).float()
            x[poor] = x[poor].lerp(self.units[i][rng.choice(junk, len(poor))], blend)
        if rng.random() < 0.2:  # people with a second look, such as at another age
            people, who = np.unique(case.person, return_inverse=True)
            look = torch.randn(len(people), x.shape[1], generator=self.noise) @ known.within
            look = known.mean + known.length.mean() * normalize(look)
            share = rng.uniform(-0.3, 0.4, len(people))
            changed = np.flatnonzero(real & (rng.random(len(x)) < share[who]))
            blend = torch.from_numpy(rng.uniform(0.15, 0.5, (len(people), 1))).float()
            x[changed] = x.lerp(look[who], blend[who])[changed]
        return known.mean + normalize(x - known.mean) * (
            self.units[i][case.rows] - known.mean
        ).norm(dim=1, keepdim=True)

    def _embed(self, i: int, case: Case) -> Tensor:
        """The case's images as some other embedder might see them."""
        rng, x = self.rng, torch.from_numpy(case.embeddings)
        if rng.random() < 0.38:
            return x

        def gaussian(*shape: int) -> Tensor:
            return torch.randn(shape, generator=self.noise) / shape[-1] ** 0.5

        def centred(x: Tensor, j: int) -> Tensor:
            return (x - self.populations[j].mean) / self.populations[j].length.mean()

        x = centred(x, i)
        if rng.random() < 0.25:  # one that is swayed more by pose and light
            sway = torch.linalg.matrix_power(self.populations[i].within, int(rng.integers(2, 8)))
            x = x + x @ sway * (rng.uniform(0.5, 4) / torch.linalg.matrix_norm(sway, 2))
            x = x / x.norm(dim=1).mean()
        if self.twins[i] and rng.random() < 0.5:  # two real models side by side
            j = rng.choice(self.twins[i])
            x = (
                normalize(
                    torch.cat([x, rng.uniform(0.3, 1) * centred(self.units[j][case.rows], j)], 1)
                )
                * x.norm(dim=1, keepdim=True) ** rng.random()
            )
        if rng.random() < 0.35:  # a stronger model, which has more to say about each person
            _, who = np.unique(self.pools[i].person[case.rows], return_inverse=True)
            a = self.clarity[i][case.rows, None] ** rng.uniform(0.5, 1.5)
            a = torch.where(torch.from_numpy(case.person < 0)[:, None], a * rng.random(), a)
            extra = a * gaussian(who.max() + 1, 96)[who] + (1 - a * a).sqrt() * gaussian(len(x), 96)
            x = torch.cat([x, rng.uniform(0.3, 1.2) * extra], 1)
        if rng.random() < 0.3:  # a narrower or more lopsided one
            width = int(rng.integers(40, 200))
            x = x @ gaussian(x.shape[1], width) * torch.arange(1, width + 1) ** -rng.uniform(0, 0.4)
        if rng.random() < 0.2:  # a noisier one
            x = x + rng.uniform(0, 0.8) * x.norm(dim=1).mean() * gaussian(*x.shape)
        x = x / x.norm(dim=1).mean()
        if rng.random() < 0.15:  # one that ends in a ReLU
            return (x @ gaussian(x.shape[1], 256) + 0.03 * rng.uniform(-1, 1)).relu() + 1e-4
        offset = self.populations[i].mean[: x.shape[1]]
        offset = torch.nn.functional.pad(offset, (0, x.shape[1] - len(offset)))
        offset = normalize(normalize(offset, dim=0) + rng.random() * gaussian(x.shape[1]), dim=0)
        return x + _log_uniform(rng, 0.1, 3) * offset
