"""Moving a rejected image to the folder of the person whom it shows."""

import numpy as np
import torch

from facegraph.arrays import slices
from facegraph.core.folders import Folders
from facegraph.core.parallel import for_each
from facegraph.core.people.measure import Gallery, Groups, Question

MOVE = 2.2  # the logit of "one person" that a move needs: odds of nine to one


def homes(folders: Folders, gallery: Gallery, into: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The class that each of these input rows belongs in, or -1. `into` gives folders' classes."""
    found = np.full(len(rows), -1, np.int32)

    def search(part: slice) -> tuple[slice, Groups]:
        z = gallery.space.project(folders.load(rows[part]))[0]
        own = torch.from_numpy(folders.codes[rows[part]]).to(z.device).long()
        return part, gallery.images(z, own)

    def choose(searched: tuple[slice, Groups]) -> None:
        part, images = searched
        logit, near = (t.cpu().numpy() for t in gallery.matches(images, Question.MOVE, 3))
        classes = into[near]
        best = classes[np.arange(len(near)), logit.argmax(1)]
        contested = ((logit > 0) & (classes != best[:, None])).any(1)
        found[part] = np.where((logit.max(1) > MOVE) & ~contested, best, -1)
        bar.update(len(near))

    with folders.bar("Moving", len(rows)) as bar:
        for_each(slices(len(rows), folders.chunk // 2), search, choose, device=folders.device)
    return found
