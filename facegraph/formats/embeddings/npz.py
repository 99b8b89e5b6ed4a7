"""An .npz of embeddings and labels, whole or in parts such as `x_train` and `x_test`."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from facegraph.arrays import joined
from facegraph.errors import FaceGraphError
from facegraph.formats import npy
from facegraph.formats.containers.zip import ZipImages
from facegraph.formats.dataset import CHUNK, Dataset, Options, as_text, check_counts, check_version
from facegraph.formats.embeddings import LABELS, PATHS, VECTORS, VERSION
from facegraph.formats.embeddings.arrays import as_matrix, from_arrays
from facegraph.formats.layout.folders import tell_apart
from facegraph.formats.layout.vocabulary import SPLIT, is_a
from facegraph.formats.tables import plain_name

SHAPES = {"boxes": (4,), "landmarks": (5, 2), "fingerprints": (256,)}
EXTRAS = ("embedder", "version", "parts", "faces", *SHAPES)  # as `facegraph prepare` writes them

Parts = dict[str, dict[str, str]]  # for each part, the name of the array that has each role


def read_npz(file: Path, options: Options) -> Dataset:
    shapes = npy.list_npz(file)
    parts = find_parts(shapes, options, file)
    names = [name for roles in parts.values() for name in roles.values()]
    stored = npy.read_npz(file, [*names, *(name for name in EXTRAS if name in shapes)])
    if (version := np.ravel(stored.get("version", 0))).dtype.kind == "i" and "embedder" in stored:
        check_version(int(version[0]), VERSION, file)
    dataset = from_parts(stored, parts, shapes, options)
    if "embedder" in stored:
        dataset.embedder = as_text(np.ravel(stored["embedder"]))[0] or None
    rows = len(dataset.table)
    for role, shape in SHAPES.items():
        if shapes.get(role) == (rows, *shape):
            setattr(dataset, role, stored[role])
    if shapes.get("parts") == (rows,):
        dataset.table["part"] = as_text(stored["parts"])
    if shapes.get("faces") == (rows,) and stored["faces"].dtype.kind in "iu":
        dataset.table["faces"] = np.array(stored["faces"])
    # `facegraph prepare` writes embeddings/NAME.EMBEDDER.npz and faces/NAME.zip.
    for crops in map(ZipImages, sorted(file.resolve().parent.parent.glob("faces/*.zip"))):
        if file.name.startswith(f"{crops.source.stem}.") and crops.exists(dataset.table.path[0]):
            dataset.images = crops
    return dataset


def find_parts(shapes: dict[str, tuple[int, ...]], options: Options, file: Path) -> Parts:
    """Which arrays are embeddings, labels and paths, and which of them belong together."""
    known = {"embeddings": VECTORS, "labels": LABELS, "paths": PATHS}
    if options.column:
        known["labels"] = (plain_name(options.column),)
    parts = _unnamed(shapes)
    named = [(found, name) for name in shapes if (found := _role(name, known)) and shapes[name]]
    for (_, role, part), name in sorted(named, key=lambda pair: pair[0][0]):
        if role != "embeddings" or len(shapes[name]) > 1 or not part:
            parts.setdefault(part, {}).setdefault(role, name)
    with_vectors = {part: roles for part, roles in parts.items() if "embeddings" in roles}
    for role in ("labels", *["paths"] * (not options.column)):
        if whole := {part: roles for part, roles in with_vectors.items() if role in roles}:
            return whole
    if len(with_vectors) == 1 or "" in with_vectors:  # such as `face_embeddings` with `names`
        roles = with_vectors.get("") or next(iter(with_vectors.values()))
        labelled = [each for each in parts.values() if "labels" in each]
        if len(labelled) == 1 or (options.labels is not None and not options.column):
            return {"": {**next(iter(labelled), {}), **roles}}
    missing = options.column or "labels" if with_vectors else "embeddings"
    raise FaceGraphError(
        f"{file} has no array named {missing}: it holds {', '.join([*shapes][:12])}"
    )


def _role(name: str, known: dict[str, tuple[str, ...]]) -> tuple[int, str, str] | None:
    """`X_train` is the embeddings of the part `train`. The number ranks names for one role."""
    plain = plain_name(name)
    words = [(word, rank, role) for role in known for rank, word in enumerate(known[role])]
    for word, rank, role in sorted(words, key=lambda each: -len(each[0])):
        for part in (plain.removeprefix(word), plain.removesuffix(word)):
            if part != plain and (len(word) > 1 or is_a(part, SPLIT, r"\d*|t[re]|va")):
                return rank, role, part
    return None


def _unnamed(shapes: dict[str, tuple[int, ...]]) -> Parts:
    """`np.savez(file, x, y, x2, y2)`, in any order: a matrix takes the next list as long as it."""
    names = [name for name in shapes if re.fullmatch(r"arr_\d+", name)]
    lists = [name for name in names if shapes[name][1:] in ((), (1,))]
    parts: Parts = {}
    for matrix in (name for name in names if name not in lists):
        parts[matrix] = {"embeddings": matrix}
        if labels := next((name for name in lists if shapes[name][:1] == shapes[matrix][:1]), None):
            parts[matrix]["labels"] = labels
            lists.remove(labels)
    return parts


def from_parts(
    stored: dict[str, Any], parts: Parts, shapes: dict[str, tuple[int, ...]], options: Options
) -> Dataset:
    """One data set of all the parts, with a note on any vectors that are in none."""
    matrices = [as_matrix(stored[roles["embeddings"]]) for roles in parts.values()]
    used = [roles["embeddings"] for roles in parts.values()]
    if len({matrix.shape[1] for matrix in matrices}) > 1:
        raise FaceGraphError(f"{' and '.join(used)} differ in width: save one model's embeddings")

    def column(role: str) -> pd.Series | None:
        if not all(role in roles for roles in parts.values()):
            return None
        columns = [as_text(stored[roles[role]], role) for roles in parts.values()]
        for matrix, values in zip(matrices, columns, strict=True) if len(parts) > 1 else ():
            check_counts(**{"embeddings": len(matrix), role: len(values)})
        return pd.concat(columns, ignore_index=True)

    blocks = (block for m in matrices for block in np.array_split(m, m.size // CHUNK + 1))
    dataset = from_arrays(
        joined(blocks, np.result_type(*matrices)) if len(parts) > 1 else matrices[0],
        column("labels") if options.labels is None or options.column else options.labels,
        column("paths") if options.paths is None else options.paths,
    )
    if len(parts) > 1:
        table = dataset.table
        table["part"] = (
            as_text([part or "main" for part in parts]).repeat([*map(len, matrices)]).array
        )
        dataset.notes.append(f"The embeddings are those of {' and '.join(used)}, in that order.")
        table["label"] = tell_apart(table.label, table.part, dataset.notes, splits=True)
    width = matrices[0].shape[1:]
    if left := [
        n for n, shape in shapes.items() if shape[1:] == width and n not in (*used, *EXTRAS)
    ]:
        dataset.notes.append(f"Left out {', '.join(left[:6])}, for which there are no labels.")
    return dataset
