"""Which face of a group photo is the folder's person, and whether a tight crop shows them."""

from collections.abc import Sequence

import numpy as np

ROUNDS = 4
MATCH = 0.5  # a face matches at this share of the similarity that is typical of the folder


def choose(
    certain: np.ndarray, options: Sequence[np.ndarray], guess: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each photo of `options`, the index of its best face and whether that face matches.

    `certain` holds the unit embeddings of the folder's photos with one face. Each of `options` has
    those of one photo, most prominent first. A `guess` is a picture with no detected face: it is
    judged, but has no say. Photos are compared with the weighted centre of all the others, and a
    photo in which nobody matches keeps its most prominent face.
    """
    counts = np.array([len(faces) for faces in options] + [1] * len(certain))
    faces = np.concatenate([*options, certain]).astype(np.float32)
    photo, first = np.repeat(np.arange(len(counts)), counts), np.cumsum(counts) - counts
    votes = np.concatenate([~guess, np.ones(len(certain), bool)])
    weight = (votes / counts)[photo]
    weight[first] *= 1.5
    for _ in range(ROUNDS):
        own = np.add.reduceat(faces * weight[:, None], first)
        others = own.sum(0) - own
        others /= np.maximum(np.linalg.norm(others, axis=1, keepdims=True), 1e-6)
        similarity = np.einsum("ij,ij->i", faces, others[photo])
        best = np.lexsort((-similarity, photo))[first]
        weight = np.zeros(len(faces))
        weight[best] = votes * np.clip(similarity[best], 0.01, 1) ** 2
    typical = np.average(similarity, weights=weight) if votes.any() else 0.0
    matches = similarity[best] > max(MATCH * typical, 0.2)
    return np.where(matches, best - first, 0)[: len(options)], matches[: len(options)]
