"""Whether a set is one that can be cleansed. If not, a refusal names the likely cause.

Each limit was set between the worst sound set and the mildest fault among the training people.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from facegraph.arrays import read_rows
from facegraph.core.folders import Folders
from facegraph.core.population import Population
from facegraph.core.products import product
from facegraph.core.space import FEW, Space
from facegraph.errors import FaceGraphError

IMAGES = 1500  # that the checks look at
SEPARATION = 2.8  # deviations between strangers and one person; real embedders give 3.6 or more
TWO_MODELS = 3.0  # deviations between two clouds of vectors
TWO_RESEMBLANCE = 0.35  # the correlation of their variances
RESEMBLANCE = 0.2  # the correlation of a set's variances with those of the named embedder

NOTHING_TO_COMPARE = (
    "one person's folders from an unknown embedder leave nothing to calibrate on: clean them "
    "together with other people's, or use SFace and say so with --embedder sface "
    "(embedder='sface' in Python)"
)
LAYOUT = (
    "If the people are one folder further down, give --pattern '{part}/{label}/*'; if their "
    "names are in the files' names or in a table, give --pattern or --labels"
)


class Cosines(NamedTuple):
    within: Tensor  # between two images of one folder
    across: Tensor  # between images of two folders

    @classmethod
    def of(cls, z: Tensor, folder: Tensor) -> "Cosines":
        cosine, together = product(z, z.T), folder[:, None] == folder
        across = cosine[::3, 1::2][~together[::3, 1::2]]
        return cls(cosine[together.triu(1)], across)

    def excess(self, share: float) -> float:
        """The share of the pairs within folders that beat all but `share` of those across."""
        return float((self.within > self.across.quantile(1 - share)).float().mean())

    def unrelated(self) -> bool:
        """Whether images of one folder are no more alike than chance would have them."""
        pairs = len(self.within)
        return (pairs >= 100 and len(self.across) >= 100) and all(
            self.excess(share) < share * (1 + slack) + 3 * (share * (1 - share) / pairs) ** 0.5
            for share, slack in ((0.01, 0.5), (0.1, 0.25))
        )


def check_columns(folders: Folders) -> None:
    """Refuse a table in which one column is no part of the embedding."""
    x = read_rows(folders.vectors, folders.rows[:: 1 + len(folders.rows) // IMAGES]).astype("f8")
    if len(x) < 10 or folders.width < 16:
        return
    x /= np.abs(x).max()
    variance = x.var(0)
    column = int(variance.argmax())
    values = read_rows(folders.vectors, folders.rows[:IMAGES])[:, column].astype("f8")
    counts = np.array_equal(values, values.round()) and variance[column] > 0.3 * variance.sum()
    if counts and variance[column] > 100 * np.median(variance):
        raise FaceGraphError(
            f"column {column} of the embeddings (counting from 0) holds whole numbers that dwarf "
            "the rest, as an index or a label would: leave it out"
        )


def check_model(folders: Folders, known: Population | None) -> None:
    """Refuse vectors that come from two models, or from another than the named one."""
    x, folder = _sample(folders)
    if len(folder.unique()) < FEW:
        return
    if _two_models(x, folder):
        raise FaceGraphError(
            "the embeddings form two separate clouds, as if two models had made them: embed every "
            "image with one model"
        )
    if known and len(x) >= 200 and _foreign(x, known):
        raise FaceGraphError(
            f"these do not look like {folders.embedder}'s own vectors: they come from another "
            "model, or were shifted or rotated. Name the model that made them, or none"
        )


def check_labels(folders: Folders, space: Space | None) -> Space:
    """Refuse labels that are unrelated to the faces, and an embedder too weak to tell."""
    x, folder = _sample(folders)
    if space is None:
        raise FaceGraphError(NOTHING_TO_COMPARE)
    z, count = space.project(x)[0], len(folder.unique())
    if not space.borrowed and count <= 4 and _one_person(z, folder):
        raise FaceGraphError(NOTHING_TO_COMPARE)
    cosines = Cosines.of(z, folder)
    one_known_person = space.borrowed and cosines.within.median() > 0.5 * space.same
    if cosines.unrelated() and not one_known_person:
        raise FaceGraphError(
            "the images under one label are no more alike than any others: the labels may be out "
            f"of step with the rows, or not be people, or the embedder may not see faces. {LAYOUT}"
        )
    if count >= FEW and (found := separation(cosines, space)) < SEPARATION:
        raise FaceGraphError(
            f"the embedder hardly tells these people apart (by {found:.1f} deviations, where "
            f"{SEPARATION} are needed): use a stronger face model, and check that the faces are "
            "aligned as it expects"
        )
    return space


def separation(cosines: Cosines, space: Space) -> float:
    """How far one person's photos stand above strangers, in the strangers' deviations.

    The deviation comes from the lower half, where no misfiled photo or junk inflates it.
    """
    low, middle = cosines.across.quantile(cosines.across.new_tensor([0.16, 0.5])).tolist()
    return (space.same - middle) / max(middle - low, 1e-6)


def check_outcome(
    sizes: np.ndarray, kept: np.ndarray, rivals: np.ndarray, mated: np.ndarray
) -> None:
    """Refuse a set whose folders each hold many people, none of whom stands out."""
    total, rejected = sizes.sum(), (sizes - kept).sum()
    tied = sizes[(rivals >= 3) & (rivals >= 0.75 * kept)].sum()
    grouped = mated.sum() > 0.7 * rejected
    if grouped and (rejected > 0.88 * total or (rejected > 0.7 * total and tied > 0.6 * total)):
        raise FaceGraphError(
            f"each label holds the photos of many people ({rejected / total:.0%} would be removed, "
            f"and those form groups), so the labels are probably splits or regions. {LAYOUT}"
        )


def _one_person(z: Tensor, folder: Tensor) -> bool:
    """Whether at most one folder has several images, or no folder differs from the whole set."""
    members = (folder == folder.unique()[:, None]).float()
    sizes = members.sum(1)
    within = (((members @ z).square().sum(1) - sizes) / (sizes * (sizes - 1)))[sizes > 1]
    return len(within) < 2 or bool(within.max() < 0.015)


def _sample(folders: Folders) -> tuple[Tensor, Tensor]:
    """Some unit vectors, and their folders."""
    rows = folders.sample(IMAGES, each=16).rows
    return folders.load(rows), torch.from_numpy(folders.codes[rows]).to(folders.device)


def resemblance(covariance: Tensor, x: Tensor) -> float:
    """From -1 to 1: whether the vectors x vary most along the axes where the covariance does."""
    usual, axes = torch.linalg.eigh(covariance)
    variances = torch.stack([usual, (x @ axes).var(0)]).clamp(1e-14).sqrt()
    return float(torch.corrcoef(variances)[0, 1])


def _foreign(x: Tensor, known: Population) -> bool:
    """Whether they vary along other axes than the known embedder's, or lie far from the origin."""
    covariance = known.between.T @ known.between + known.within.T @ known.within
    return resemblance(covariance.to(x.device), x) < RESEMBLANCE or float(x.var(0).sum()) < 0.15


def _two_models(x: Tensor, folder: Tensor) -> bool:
    """Whether the vectors fall into two clouds, each of which tells people apart on its own.

    Junk forms a cloud too, but no folder stands out within it. Some models put women and men in two
    clouds, but those vary along the same axes.
    """
    centred = x - x.mean(0)
    along = centred @ centred[centred.norm(dim=1).argmax()]
    for _ in range(8):  # towards the first principal component
        along = centred @ normalize(along @ centred, dim=0)
    side = along > 0
    for _ in range(5):
        side = along > (along[side].mean() + along[~side].mean()) / 2
    if min(len(folder[side].unique()), len(folder[~side].unique())) < 6:
        return False
    gap = (along[side].mean() - along[~side].mean()) / (along[side].std() + along[~side].std())
    clouds = (Cosines.of(normalize(x[s] - x[s].mean(0)), folder[s]) for s in (side, ~side))
    if not gap > TWO_MODELS or resemblance(x[side].T.cov(), x[~side]) > TWO_RESEMBLANCE:
        return False
    return all(len(c.within) >= 20 and len(c.across) and c.excess(0.02) > 0.35 for c in clouds)
