"""Embeddings with labels: arrays, .npz, .npy and learn-to-cluster files."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from facegraph.errors import FaceGraphError
from facegraph.formats import npy, tables
from facegraph.formats.dataset import Dataset, as_text, check_counts, check_version, make_table

VERSION = 1  # of the .npz files that `facegraph prepare` writes
VECTORS = ("embeddings", "embedding", "features", "feats", "vectors", "x", "arr_0")
MEMBERS = {
    "embeddings": VECTORS,
    "labels": (*tables.LABEL, "identities", "names", "ids", "targets", "y", "arr_1"),
    "paths": (*tables.PATH, "files", "filenames"),
    **{name: (name,) for name in ("embedder", "boxes", "landmarks", "fingerprints", "version")},
}
SHAPES = {"boxes": (4,), "landmarks": (5, 2), "fingerprints": (256,)}


def as_matrix(values: Any) -> np.ndarray:
    """Rows of numbers as an (n, d) array, with no copy where they already are one."""
    if hasattr(values, "detach"):  # a tensor; NumPy has no bfloat16
        values = values.detach().cpu()
        values = (values.float() if "bfloat" in str(values.dtype) else values).numpy()
    try:
        matrix = values.to_numpy(np.float32) if isinstance(values, pd.DataFrame) else values
        if not isinstance(matrix, np.ndarray) or matrix.dtype == object:
            matrix = _stack(list(matrix))
    except (ValueError, TypeError):
        raise FaceGraphError("embeddings must be rows of numbers, all of one length") from None
    if matrix.ndim == 3 and matrix.shape[1] == 1:  # a list of batches of one
        matrix = matrix[:, 0]
    if not matrix.size:
        raise FaceGraphError("there are no embeddings in the input")
    if matrix.ndim != 2 or matrix.shape[1] < 2 or matrix.dtype.kind not in "fiu":
        raise FaceGraphError(
            f"embeddings must be numbers of shape (images, width), not {matrix.dtype} of shape"
            f" {matrix.shape}"
        )
    return matrix if matrix.dtype.isnative else matrix.astype(matrix.dtype.newbyteorder("="))


def _stack(rows: list[Any]) -> np.ndarray:
    """A missing vector, as where no face was found, becomes an invalid one."""
    rows = [row.detach().float().cpu().numpy() if hasattr(row, "detach") else row for row in rows]
    shape = next((np.shape(row) for row in rows if np.ndim(row)), ())
    gap = np.full(shape, np.nan, np.float32)
    return np.array([row if np.ndim(row) or not shape else gap for row in rows], np.float32)


def read_column(file: Path, names: tuple[str, ...]) -> tuple[Any, Any]:
    """A file's labels (or paths, by `names`), and its paths too if it is a table that has them."""
    if file.suffix.lower() == ".npy":
        return npy.read_npy(file), None
    if file.suffix.lower() in tables.SUFFIXES:
        table = tables.read_table(file, names + tables.PATH)
        if table.shape[1] > 1 or tables.find_column(table, names):
            paths = tables.find_column(table, tables.PATH)
            return tables.need_column(table, names, file), table[paths] if paths else None
        return [table.columns[0], *table.iloc[:, 0]], None  # one column with no header
    lines = tables.read_lines(file)
    if len(lines) and lines.head(50).str.fullmatch(r"-?\d\.\d{18}e\+\d\d").all():  # np.savetxt
        return pd.to_numeric(lines, errors="coerce"), None
    return lines, None


def read_labels(labels: Any, paths: Any) -> tuple[pd.Series, pd.Series | None]:
    """Labels and paths as text, from sequences or from the files that hold them."""
    if isinstance(paths, str | os.PathLike):
        paths = read_column(Path(paths).expanduser(), tables.PATH)[0]
    if isinstance(labels, str | os.PathLike):
        labels, listed = read_column(Path(labels).expanduser(), (*tables.LABEL, "id"))
        paths = listed if paths is None else paths
    return as_text(labels), None if paths is None else as_text(paths, "paths")


def from_arrays(vectors: Any, labels: Any, paths: Any = None) -> Dataset:
    matrix = as_matrix(vectors)
    if labels is None:
        raise FaceGraphError("embeddings need labels, one per row: give them with --labels")
    labels, paths = read_labels(labels, paths)
    named = {} if paths is None else {"paths": len(paths)}
    check_counts(embeddings=len(matrix), labels=len(labels), **named)
    table = make_table(np.arange(len(matrix)) if paths is None else paths, labels)
    return Dataset(table, embeddings=matrix)


def from_frame(frame: pd.DataFrame, labels: Any, paths: Any) -> Dataset:
    """A table with a column of vectors."""
    if labels is None:
        labels = tables.need_column(frame, tables.LABEL, "the table")
    if paths is None and (column := tables.find_column(frame, tables.PATH)):
        paths = frame[column]
    return from_arrays(tables.need_column(frame, VECTORS, "the table"), labels, paths)


def read_npz(file: Path, labels: Any, paths: Any) -> Dataset:
    listing = pd.DataFrame(columns=npy.list_npz(file))
    names = {role: tables.find_column(listing, known) for role, known in MEMBERS.items()}
    for role in ("embeddings", "labels")[: 2 if labels is None else 1]:
        if not names[role]:
            found = ", ".join(listing.columns[:12])
            raise FaceGraphError(f"{file} has no array named {role}: it holds {found}")
    arrays = npy.read_npz(file, [name for name in names.values() if name])
    stored = {role: arrays[name] for role, name in names.items() if name}
    if (version := np.ravel(stored.get("version", 0))).dtype.kind == "i" and "embedder" in stored:
        check_version(int(version[0]), VERSION, file)
    dataset = from_arrays(
        stored["embeddings"],
        stored["labels"] if labels is None else labels,
        stored.get("paths") if paths is None else paths,
    )
    if "embedder" in stored:
        dataset.embedder = as_text(np.ravel(stored["embedder"]))[0] or None
    for role, shape in SHAPES.items():
        if role in stored and stored[role].shape == (len(dataset.table), *shape):
            setattr(dataset, role, stored[role])
    return dataset


def read_matrix(file: Path, labels: Any, paths: Any, width: int | None) -> Dataset:
    """A .npy file, or raw float32 rows as learn-to-cluster stores them."""
    notes = []
    if labels is None:
        labels = _labels_beside(file)
        notes.append(f"The labels are from {labels}.")
    labels, paths = read_labels(labels, paths)
    if file.suffix.lower() == ".npy":
        matrix = npy.read_npy(file)
    else:
        size = file.stat().st_size
        if not width and (labels.empty or size % (4 * len(labels)) or size < 8 * len(labels)):
            raise FaceGraphError(
                f"{file} has {size:,} bytes, which is no whole number of float32 values for each of"
                f" {len(labels):,} labels: give the embeddings' width with --width"
            )
        width = width or size // (4 * len(labels))
        if width < 2 or not size or size % (4 * width):
            raise FaceGraphError(f"{file} has {size:,} bytes: not rows of {width} float32 values")
        matrix = np.memmap(file, "<f4", "r", shape=(size // (4 * width), width))
        notes.append(f"{file.name} was read as {len(matrix):,} rows of {width} float32 values.")
    dataset = from_arrays(matrix, labels, paths)
    dataset.notes = notes
    return dataset


def _labels_beside(file: Path) -> Path:
    meta = file.with_suffix(".meta")
    own = [meta, file.absolute().parent.parent / "labels" / meta.name]
    plain = [file.with_name(f"labels{suffix}") for suffix in (".npy", ".txt", ".csv")]
    found = [p for p in own if p.is_file()][:1] or [p for p in plain if p.is_file() and p != file]
    if len(found) != 1:
        raise FaceGraphError(
            f"{file} needs labels, one per row: name a .txt, .npy, .csv or .meta file with --labels"
        )
    return found[0]
