"""Synthetic embeddings of any number of people, drawn from the statistics of SFace's real ones."""

from collections.abc import Iterator

import numpy as np
import torch
from torch.nn.functional import normalize

from facegraph.core.population import Population, known_population
from facegraph.core.simulate import Case, Noise, Pool, simulate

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


def blocks(folders: int, images: int, width: int = 512, seed: int = 0) -> Iterator[Case]:
    """Noisy sets of different people that add up to `folders` folders of about `images` each."""
    source, rng = population(width), torch.Generator().manual_seed(seed)
    for start in range(0, folders, BLOCK):
        count = min(BLOCK, folders - start)
        people = int(count * (1 + 1.1 * NOISE.outliers)) + 2
        x = source.draw(people, images, rng).flatten(0, 1).numpy()
        pool = Pool(x, np.arange(people).repeat(images))
        yield simulate(pool, NOISE, seed=seed + start, folders=count)


def synthetic_set(
    folders: int, images: int, width: int = 512, seed: int = 0
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Float16 embeddings, each one's folder, and its true folder (-1 for an outlier)."""
    parts = []
    for i, case in enumerate(blocks(folders, images, width, seed)):
        home = np.where(case.home < 0, -1, case.home + i * BLOCK)
        parts.append((case.embeddings.astype(np.float16), case.label + i * BLOCK, home))
    x, label, home = (np.concatenate(part) for part in zip(*parts, strict=True))
    return x, label, home
