"""Synthetic embeddings of any number of people, drawn from the statistics of SFace's real ones."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from facegraph.core.folders import Folders
from facegraph.core.population import Population, known_population
from facegraph.core.simulate import Noise, Pool, simulate
from facegraph.core.space import calibrate

NOISE = Noise(outliers=0.15, flips=0.15, garbage=0)
BLOCK = 256  # folders made at a time; flips stay within a block


def population(width: int) -> Population:
    """SFace's statistics, repeated over `width` (a multiple of 128) and rotated.

    A wider population has as many more independent directions, so people are easier to tell
    apart, as with a larger model, and a search index gets no help from a low rank.
    """
    base = known_population("sface")
    assert base is not None
    copies = width // len(base.mean)
    if copies == 1:
        return base
    turn = torch.linalg.qr(torch.randn(width, width, generator=torch.Generator().manual_seed(0)))[0]
    between, within = (torch.block_diag(*[m] * copies) @ turn for m in base[1:3])
    mean = normalize(base.mean.repeat(copies) @ turn, dim=0) * base.mean.norm()
    return base._replace(mean=mean, between=between, within=within)


def blocks(
    folders: int, images: int, width: int = 512, seed: int = 0, noise: Noise = NOISE
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """A noisy set in parts: float16 embeddings, their folders, and their true folders or -1."""
    source, rng = population(width), torch.Generator().manual_seed(seed)
    for start in range(0, folders, BLOCK):
        count = min(BLOCK, folders - start)
        people = int(count * (1 + 1.1 * noise.outliers)) + 2
        x = source.draw(people, images, rng).flatten(0, 1)
        pool = Pool(np.empty((len(x), 0)), np.arange(people).repeat(images))
        case = simulate(pool, noise, seed=seed + start, folders=count)
        home = case.home
        yield x.half().numpy()[case.rows], case.label + start, np.where(home < 0, -1, home + start)


def synthetic_set(
    folders: int, images: int, width: int = 512, seed: int = 0, noise: Noise = NOISE
) -> tuple[np.ndarray, ...]:
    """All the `blocks` together."""
    return tuple(
        map(np.concatenate, zip(*blocks(folders, images, width, seed, noise), strict=True))
    )


def centres_and_photos(
    people: int, groups: int, width: int, photos: int = 1
) -> tuple[Tensor, Tensor]:
    """People's centres, and the mean of other photos of the first few, as they are searched."""
    source, rng = population(width), torch.Generator().manual_seed(0)
    sample = source.draw(200, 20, rng).flatten(0, 1).numpy()
    space = calibrate(Folders(sample, np.arange(200).repeat(20)))
    assert space is not None
    z = space.project(source.draw(groups, photos + 20, rng))[0]
    others = torch.randn(people - groups, width, generator=rng) @ source.between
    asked, centres = (normalize(part.sum(1)) for part in z.split([photos, 20], 1))
    return torch.cat([centres, space.project(others + source.mean)[0]]), asked
