"""From embeddings and their labels, as a caller has them, to folders."""

from typing import Any

import numpy as np
import pandas as pd
import torch

from facegraph.core.checks import check_columns
from facegraph.core.folders import Folders
from facegraph.core.population import known_population
from facegraph.errors import FaceGraphError

WIDTHS = range(2, 8193)

Labelled = tuple[np.ndarray, Any]  # embeddings (n, d), and a label for each


def as_categories(labels: Any) -> pd.Categorical:
    """Labels as text with sorted categories, of which the first is the empty one."""
    given = pd.Categorical(
        labels
        if isinstance(labels, pd.Series | pd.Categorical | np.ndarray)
        else pd.Series(labels, dtype="str")
    )
    text = given.categories.astype("str")
    names = text.union(pd.Index([""], dtype="str")).unique().sort_values()
    if names.equals(given.categories) and given.codes.min(initial=0) == 0:
        return given
    codes = np.r_[names.get_indexer(text), 0].astype(np.int32)[given.codes]
    return pd.Categorical.from_codes(codes, names, validate=False)


def file_under_labels(
    embeddings: np.ndarray,
    labels: Any,
    *,
    embedder: str | None,
    device: torch.device,
    skip: np.ndarray | None = None,
    progress: bool = False,
    names: pd.Index | None = None,
) -> tuple[Folders, pd.Index]:
    """The folders and their labels: `names`, or else those of the rows that are not skipped.

    Rows with an empty label, or with one that is not among the `names`, are skipped too.
    """
    if embeddings.ndim != 2 or embeddings.shape[1] not in WIDTHS or len(embeddings) != len(labels):
        raise FaceGraphError(
            f"embeddings of shape {embeddings.shape} and {len(labels):,} labels: there must be "
            f"one label a row, and {WIDTHS[0]} to {WIDTHS[-1]:,} columns"
        )
    if (known := known_population(embedder)) and len(known.mean) != embeddings.shape[1]:
        raise FaceGraphError(
            f"{embedder} makes {len(known.mean)}-d vectors and these are {embeddings.shape[1]}-d: "
            "name the model that made them, or none"
        )
    text = as_categories(labels)
    if names is None:
        used = np.zeros(len(text.categories), bool)
        used[text.codes if skip is None else text.codes[~skip]] = True
        names = text.categories[1:][used[1:]]
    codes = names.get_indexer(text.categories).astype(np.int32)[text.codes]
    if skip is not None:
        codes[skip] = -1
    options = {"embedder": embedder, "device": device, "progress": progress, "count": len(names)}
    folders = Folders(embeddings, codes, **options)  # type: ignore[arg-type]
    check_columns(folders)
    return folders, names
