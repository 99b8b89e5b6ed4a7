"""The core's verdicts beside what the input and the detector said, in a few bytes a row."""

import numpy as np
import pandas as pd

from facegraph import reasons
from facegraph.formats import Dataset
from facegraph.formats.decisions import BOX, COLUMNS, LANDMARKS, compact, plain, take
from facegraph.runs.inputs.vectors import checksums
from facegraph.runs.outcomes import count_outcomes

INVALID = "it has a NaN or an infinite value, or is all zero"
DETAILS = ("source", "part", "group", "typical", "duplicate_of", "note")


def assemble(
    dataset: Dataset, decisions: pd.DataFrame, folders: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A result's two tables from the core's."""
    decisions = compact(_decisions(dataset, decisions))
    return decisions, count_outcomes(decisions, _folders(decisions, folders))


def _decisions(dataset: Dataset, judged: pd.DataFrame) -> pd.DataFrame:
    """A row per input, with its repeating text as categories."""
    assert dataset.embeddings is not None
    given = dataset.table.drop(columns="preference", errors="ignore")
    table = given.assign(**{name: judged[name] for name in judged.columns.drop("label")})
    own, cores = (rows.reason.cat.set_categories(reasons.ALL) for rows in (given, judged))
    table["reason"] = cores.mask(own.notna(), own)
    table["duplicate_of"] = _paths(table.path, judged.duplicate_of.to_numpy())
    if (invalid := table.reason == reasons.INVALID).any():
        notes = table.note.cat.set_categories(table.note.cat.categories.union([INVALID]))
        table["note"] = notes.mask(invalid, INVALID)
    for columns, values in ((BOX, dataset.boxes), (LANDMARKS, dataset.landmarks)):
        if values is not None:
            table[columns] = np.asarray(values, np.float32).reshape(len(table), -1)
    if "checksum" not in table:
        table["checksum"] = pd.Series(checksums(dataset.embeddings), copy=False)
    first = [*COLUMNS, *(name for name in DETAILS if name in table)]
    return table[[*first, *table.columns.drop(first)]]


def _paths(paths: pd.Series, rows: np.ndarray) -> pd.Categorical:
    """The paths of these rows, and empty text for -1."""
    given = np.flatnonzero(rows >= 0)
    named, places = np.unique(rows[given], return_inverse=True)
    text = take(paths.to_frame(), named).path
    numbers, names = pd.factorize(pd.concat([pd.Series([""], dtype="str"), text]))
    codes = np.zeros(len(rows), np.min_scalar_type(-len(names)))
    codes[given] = numbers[1 + places]
    return pd.Categorical.from_codes(codes, names)


def _folders(decisions: pd.DataFrame, judged: pd.DataFrame) -> pd.DataFrame:
    """A row per label that has an image, whether or not one could be judged."""
    codes, names = decisions.label.array.codes, decisions.label.cat.categories
    present = np.zeros(len(names), bool)
    present[codes[decisions.reason != reasons.IGNORED]] = True
    folders = pd.DataFrame({"label": names.astype("str")})
    if "source" in decisions:
        source = np.zeros(len(names), int)
        source[codes] = decisions.source.array.codes
        folders["source"] = decisions.source.cat.categories.astype("str")[source]
    folders = folders[present & (names != "")].sort_values("label")
    folders = folders.merge(plain(judged), how="left", on="label")
    return folders.fillna({"garbage": 0, "merged_into": "", "review": ""})
