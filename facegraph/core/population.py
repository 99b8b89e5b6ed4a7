"""A statistical model of one embedder's faces, from which synthetic people are drawn."""

from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from facegraph.core import weights
from facegraph.core.simulate import Pool

SHIPPED_POPULATION = weights.SHIPPED / "population.sface.safetensors"


class Population(NamedTuple):
    """A face is `mean + length * (a * person + sqrt(1 - a^2) * rest)`.

    `person` and `rest` are Gaussian directions, and `a` says how well the photo shows the person.
    It holds moments and quantiles only, and no real face.
    """

    mean: Tensor  # (d,)
    between: Tensor  # (d, d) a square root of the covariance of people
    within: Tensor  # (d, d) the same for what is left of a photo
    clarity: Tensor  # (200,) quantiles of a
    length: Tensor  # (200,) the mean length at each of those quantiles
    junk: Tensor  # (kinds, d) the mean of each kind of false detection

    @classmethod
    def fit(cls, pool: Pool) -> "Population":
        real = pool.person >= 0
        x = normalize(torch.from_numpy(pool.embeddings[real]).float())
        _, person = torch.from_numpy(pool.person[real]).unique(return_inverse=True)
        z = normalize(x - x.mean(0))
        people = normalize(torch.zeros(int(person.max()) + 1, x.shape[1]).index_add(0, person, z))
        a = (z * people[person]).sum(1)
        rest = normalize(z - a[:, None] * people[person])
        length = (x - x.mean(0)).norm(dim=1)
        bins = a.argsort().tensor_split(min(200, len(a)))
        clarity, length = (torch.stack([v[rows].mean() for rows in bins]) for v in (a, length))
        kinds = [pool.embeddings[rows] for kind, rows in pool.members.items() if kind < 0]
        junk = [normalize(torch.from_numpy(kind).float()).mean(0, keepdim=True) for kind in kinds]
        return cls(
            x.mean(0), _root(people), _root(rest), clarity, length, torch.cat([x[:0], *junk])
        )

    def draw(self, people: int, images: int, rng: torch.Generator) -> Tensor:
        """(people, images, d) unit vectors."""
        person = torch.randn(people, 1, len(self.between), generator=rng) @ self.between
        rest = torch.randn(people, images, len(self.within), generator=rng) @ self.within
        kind = torch.randint(len(self.clarity), (people, images, 1), generator=rng)
        a = self.clarity[kind]
        z = a * normalize(person, dim=-1) + (1 - a * a).clamp(0).sqrt() * normalize(rest, dim=-1)
        return normalize(self.mean + self.length[kind] * normalize(z, dim=-1), dim=-1)


def _root(x: Tensor) -> Tensor:
    values, vectors = torch.linalg.eigh(x.T @ x / len(x))
    return (vectors * values.clamp(0).sqrt()) @ vectors.T


@cache
def known_population(embedder: str | None) -> Population | None:
    """The shipped statistics of a named embedder."""
    if embedder != "sface":
        return None
    tensors, _ = weights.load(SHIPPED_POPULATION)
    return Population(**{name: tensor.float() for name, tensor in tensors.items()})
