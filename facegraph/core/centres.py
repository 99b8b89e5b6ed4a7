"""Each folder's person, as one vector."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from facegraph.core.products import weighted_sum
from facegraph.core.search import Index, room_for_keys
from facegraph.core.space import Space


class Centres:
    """A running, weighted sum of each folder's images in a space, and a search among the sums.

    A sum is held as its direction and its length, since the direction needs few digits.
    """

    def __init__(self, space: Space, count: int) -> None:
        self.space, width = space, space.basis.shape[1]
        self.direction = room_for_keys(count, width, space.mean.device)  # zero if there is none
        self.length = space.mean.new_zeros(count)
        self.mass = space.mean.new_zeros(count, 2)  # sums of the weights and of their squares
        self._index: Index | None = None

    def __len__(self) -> int:
        return len(self.length)

    def append(self, total: Tensor, count: Tensor) -> None:
        """More folders, from the sums (n, w) of `count` (n,) images each."""
        self.direction = torch.cat([self.direction, normalize(total).to(self.direction)])
        self.length = torch.cat([self.length, total.norm(dim=1)])
        self.mass = torch.cat([self.mass, count[:, None].expand(-1, 2)])

    def add(self, folders: Tensor, z: Tensor, weight: Tensor) -> None:
        """Add the images z (B, m, w), with weights (B, m), to these different folders (B,)."""
        self._set(folders, self.total(folders) + weighted_sum(z, weight))
        self.mass.index_add_(0, folders, torch.stack([weight.sum(1), weight.square().sum(1)], 1))

    def reweigh(self, folders: Tensor, z: Tensor, old: Tensor, new: Tensor) -> None:
        """Change the weights (n,) of images z (n, w) that were added to these folders."""
        each, place = folders.long().unique(return_inverse=True)
        self._set(each, self.total(each).index_add_(0, place, (new - old)[:, None] * z))
        self.mass.index_add_(0, folders, torch.stack([new - old, new.square() - old.square()], 1))

    def _set(self, folders: Tensor, total: Tensor) -> None:
        self.direction[folders] = normalize(total).to(self.direction.dtype)
        self.length[folders] = total.norm(dim=1)

    def clear(self, folders: Tensor) -> None:
        self.direction[folders], self.length[folders], self.mass[folders] = 0, 0, 0

    def unit(self, folders: Tensor) -> Tensor:
        return self.direction[folders].float()

    def total(self, folders: Tensor) -> Tensor:
        return self.unit(folders) * self.length[folders, None]

    def index(self) -> Index:
        """A search among the centres as they are now. Its costly part is built only once."""
        if self._index is None:
            self._index = Index(self.direction)
        else:
            self._index.refresh()
        return self._index

    def tightness(self) -> Tensor:
        """(folders,) the mean cosine between a folder's members, over that of one person."""
        return tightness(self.length, self.mass, self.space)


def tightness(length: Tensor, mass: Tensor, space: Space) -> Tensor:
    """The same for any sums of unit vectors, from their lengths (...) and their mass (..., 2).

    A fifth of a usual pair is counted in, so that a lone image has a tightness of 1.
    """
    pairs = (mass[..., 0].square() - mass[..., 1]).clamp(0)
    within = length.square() - mass[..., 1]
    return (within + 0.2 * space.same) / (pairs + 0.2) / space.same
