"""Embeddings that are in memory, or that make one matrix on disk."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from facegraph.errors import FaceGraphError
from facegraph.formats import npy, tables
from facegraph.formats.dataset import Dataset, Options, check_counts, make_table
from facegraph.formats.embeddings import VECTORS
from facegraph.formats.labels import read_labels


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


def from_arrays(vectors: Any, labels: Any, paths: Any = None) -> Dataset:
    """Without labels, the paths are expected to hold them."""
    matrix = as_matrix(vectors)
    if labels is None and paths is None:
        raise FaceGraphError("embeddings need labels, one per row: give them with --labels")
    labels, paths = read_labels(labels, paths)
    named = {} if paths is None else {"paths": len(paths)}
    check_counts(embeddings=len(matrix), labels=len(labels), **named)
    table = make_table(np.arange(len(matrix)) if paths is None else paths, labels)
    return Dataset(table, embeddings=matrix)


def from_columns(
    vectors: Any, frame: pd.DataFrame, options: Options, source: object = "the table"
) -> Dataset:
    """Vectors with a table that has their labels and paths, unless the options give those."""
    labels, paths = options.labels, options.paths
    if paths is None and (column := tables.find_column(frame, tables.PATH)) is not None:
        paths = frame[column]
    labelled = tables.find_column(frame, tables.LABEL) is not None
    if options.column or (labels is None and (labelled or paths is None)):
        frame = frame.drop(columns="id", errors="ignore") if labelled else frame
        labels = tables.label_column(frame, source, options.column)
    return from_arrays(vectors, labels, paths)


def from_frame(frame: pd.DataFrame, options: Options, source: object = "the table") -> Dataset:
    """A table with a column of vectors."""
    return from_columns(tables.need_column(frame, VECTORS, source), frame, options, source)


def read_matrix(file: Path, options: Options) -> Dataset:
    """A .npy file, or raw float32 rows as learn-to-cluster stores them."""
    notes: list[str] = []
    labels, paths = labels_for(file, options, notes)
    width = options.width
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


def labels_for(file: Path, options: Options, notes: list[str]) -> tuple[pd.Series, Any]:
    """The labels and paths of a file that has only vectors: as given, or from beside it."""
    if options.labels is not None:
        return read_labels(options.labels, options.paths)
    meta = file.with_suffix(".meta")
    own = [meta, file.absolute().parent.parent / "labels" / meta.name]
    plain = [file.with_name(f"labels{suffix}") for suffix in (".npy", ".txt", ".csv")]
    found = [p for p in own if p.is_file()][:1] or [p for p in plain if p.is_file() and p != file]
    if not found and options.paths is not None:
        return read_labels(None, options.paths)
    if len(found) != 1:
        raise FaceGraphError(
            f"{file} needs labels, one per row: name a .txt, .npy, .csv or .meta file with --labels"
        )
    notes.append(f"The labels are from {found[0]}.")
    return read_labels(found[0], options.paths)
