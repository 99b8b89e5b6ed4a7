"""A finished run's embeddings, wherever they are kept."""

import math
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np

from facegraph import reasons
from facegraph.arrays import block_slices, read_rows, release
from facegraph.errors import FaceGraphError
from facegraph.formats import Dataset, open_dataset
from facegraph.formats.dataset import make_table
from facegraph.photos.models import find_model
from facegraph.runs import folder as run_folder
from facegraph.runs.run import Run

CHECKED = 1000  # rows of an input file that are compared with the run's checksums


def checksums(vectors: np.ndarray) -> np.ndarray:
    """A number for each row's bytes. It is negative, which that of a photo never is."""
    size = vectors.shape[1] * vectors.itemsize
    word = np.dtype(f"<u{math.gcd(size, 4)}")
    # RandomState's numbers never change from one NumPy to the next.
    rng = np.random.RandomState(0)
    weights = rng.randint(0, 2**64, size // word.itemsize, dtype=np.uint64) | 1
    sums = np.empty(len(vectors), np.uint64)

    def add_up(rows: slice) -> None:
        words = np.ascontiguousarray(vectors[rows]).view(word)
        sums[rows] = np.einsum("ij,j->i", words, weights)
        release(vectors)

    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        list(pool.map(add_up, block_slices(vectors)))
    sums |= np.uint64(1 << 63)
    return sums.view(np.int64)


def vectors_of(run: Run) -> np.ndarray:
    """A row for each decision: from the run, from its input file, or from its photos again."""
    if run.vectors is None:
        original = run.unedited()
        found = _from_file(original)
        run.vectors = _from_photos(original) if found is None else found
    return run.vectors[run.original_rows()]


def _from_file(run: Run) -> np.ndarray | None:
    source, photos = run.settings.get("source"), "faces" in run.columns  # all version 1 tells
    if not source or run.settings.get("vectors", "photos" if photos else "file") != "file":
        return None
    options = run.settings.get("reading", {})
    for more in ({}, {"labels": run.read(["label"]).label}):  # they may have come from memory
        with suppress(FaceGraphError):
            vectors = open_dataset(source, **(options | more)).embeddings
            return vectors if vectors is not None and _are_the_runs(vectors, run) else None
    return None


def _are_the_runs(vectors: np.ndarray, run: Run) -> bool:
    if len(vectors) != len(run) or "checksum" not in run.columns:
        return len(vectors) == len(run)
    rows = np.unique(np.linspace(0, len(run) - 1, CHECKED).astype(int))
    found = checksums(read_rows(vectors, rows))
    return bool((found == run.rows(rows, ["checksum"]).checksum).all())


def _from_photos(run: Run) -> np.ndarray:
    if (
        run.images is None
        or "faces" not in run.columns
        or run.settings.get("vectors", "photos") != "photos"
    ):
        raise FaceGraphError(
            f"the embeddings of {run.run or 'this run'} are gone, or"
            f" {run.settings.get('source') or 'its input'} has changed: clean it again"
        )
    from facegraph.photos import embed_dataset

    rows = run.rows(np.arange(len(run)), ["path", "label", "reason"])
    skipped = rows.reason.where(rows.reason == reasons.IGNORED, "")
    model = find_model(*run.settings.get("model") or [run.settings["embedder"]])
    cache = run.run / run_folder.CACHE if run.run else None
    dataset = Dataset(make_table(rows.path, rows.label, skipped), run.images)
    return embed_dataset(dataset, embedder=model, cache=cache).embeddings
