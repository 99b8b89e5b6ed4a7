"""Labels as the user gives them, and the last look that every input's labels get."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from facegraph.errors import FaceGraphError
from facegraph.formats import listings, npy, tables
from facegraph.formats.dataset import Dataset, Unlabelled, as_text, ignore, set_parts
from facegraph.formats.layout import Layout
from facegraph.formats.layout.filenames import by_names
from facegraph.formats.layout.folders import by_folders
from facegraph.formats.layout.patterns import by_pattern
from facegraph.formats.layout.vocabulary import HOLDER, SITTING, SPLIT, VIEW, share
from facegraph.formats.names import IMAGE, excerpt, extract, folder_of, name_of
from facegraph.words import counted

MOST_SOURCES = 5  # `lfw_1` and `cfp_1` are two people; with more prefixes, the prefix is the person
_WORDS = ("unknown", "unlabeled", "unlabelled", "unsorted", "distractor", "distractors")
NOBODY = ["-1", "-1.0", *(case(w) for w in _WORDS for case in (str.lower, str.title, str.upper))]


def read_labels(labels: Any, paths: Any) -> tuple[pd.Series, pd.Series | None]:
    """Labels and paths as text, from sequences or from the files that hold them."""
    if isinstance(paths, str | os.PathLike):
        paths = _read_column(Path(paths).expanduser(), tables.PATH)[0]
    if isinstance(labels, str | os.PathLike):
        labels, listed = _read_column(Path(labels).expanduser(), (*tables.LABEL, "id"))
        paths = listed if paths is None else paths
    labels = paths if labels is None else labels
    return as_text(labels), None if paths is None else as_text(paths, "paths")


def _read_column(file: Path, names: tuple[str, ...]) -> tuple[Any, Any]:
    """A file's labels (or paths, by `names`), and its paths too if it is a table that has them."""
    if file.suffix.lower() == ".npy":
        return npy.read_npy(file), None
    if file.suffix.lower() in tables.SUFFIXES:
        table = tables.read_table(file, names + tables.PATH)
        if table.shape[1] == 1 and not tables.find_column(table, names + tables.PATH):
            return [table.columns[0], *table.iloc[:, 0]], None  # one column with no header
        if not table.columns.str.contains(IMAGE + "$").any():  # or else a list with no header
            paths = tables.find_column(table, tables.PATH)
            wanted = (*names, *tables.PATH) if table.shape[1] == 1 else names
            return tables.need_column(table, wanted, file), table[paths] if paths else None
    lines = tables.read_lines(file)
    if len(lines) and lines.head(50).str.fullmatch(r"-?\d\.\d{18}e\+\d\d").all():  # np.savetxt
        return pd.to_numeric(lines, errors="coerce"), None
    return lines, None


def settle(dataset: Dataset, pattern: str | None) -> None:
    """Read labels that are really paths or lines of a list, or apply the user's pattern."""
    table = dataset.table
    given = table.label != ""
    if not given.any():
        return
    rows = np.flatnonzero(given)
    spread, first = rows[:: len(rows) // 200 + 1].copy(), rows[:200].copy()
    del rows
    if _pick(table.label, spread).str.contains(IMAGE + r'(?:$|["\s,;])').mean() > 0.5:
        _split_lines(dataset, given)
    sample = _pick(table.label, spread)
    if pattern:
        numbered = _sample(table.path).str.isdecimal().all()
        text = table.label if numbered or tables.are_files(sample) else table.path
        _relabel(dataset, by_pattern(text.str.replace("\\", "/"), given, pattern))
    elif tables.are_files(sample):
        _relabel(dataset, _by_paths(table.label.str.replace("\\", "/"), given))
    elif len(sample) >= 8 and sample.is_unique and _pick(table.label, first).is_unique:
        _check_singles(dataset, given)


def ignore_nobody(dataset: Dataset) -> None:
    """`-1` and `unknown` mark faces of many people, which must never become one class."""
    table = dataset.table
    if (table.label == "").all():
        raise Unlabelled("no image in the input has a label")
    if (nobody := table.label.isin(NOBODY) & (table.reason == "")).any():
        word = table.label[nobody.idxmax()]
        ignore(table, nobody, "its label means that the person is not known")
        if not (table.reason == "").any():
            raise Unlabelled(f"every image has the label {word!r}, which names nobody")
        dataset.notes.append(
            f"Ignored {counted(nobody.sum(), 'image')} labelled {word!r}, which names nobody."
        )


def _sample(text: pd.Series) -> pd.Series:
    return _pick(text, range(0, len(text), len(text) // 200 + 1))


def _pick(text: pd.Series, rows: Iterable[int]) -> pd.Series:
    """A few rows. `iloc` would first join a long column's chunks into one."""
    return pd.Series([text.array[row] for row in rows], dtype="str")


def _split_lines(dataset: Dataset, given: pd.Series) -> None:
    """`Ada/1.jpg 7` and `7,Ada/1.jpg` are a path and a label. `Ada Lovelace/1.jpg` is a path."""
    table = dataset.table
    lines = table.label[given]
    sample = _sample(lines)
    if tables.are_files(sample):
        words = extract(sample, r"(?P<first>[^\s,;/\\]+)(?P<gap>[\s,;]+)(?P<rest>.*)")
        labelled = [
            gap and (gap not in (" ", ", ") or not first.isalpha() or f"{first}/" in rest)
            for first, gap, rest in words.itertuples(index=False)
        ]
        if not (all(labelled) or sample.str.contains(r"\t|^[^/\\]*[,;]\S").all()):
            return _take_paths(dataset, lines)
    listed = listings.from_lines(lines.set_axis(lines.index + 1), "the labels").table
    table.loc[given, "label"] = listed.label.array
    _take_paths(dataset, listed.path.set_axis(lines.index))


def _take_paths(dataset: Dataset, paths: pd.Series) -> None:
    """Embeddings that had only row numbers get the paths that came with their labels."""
    if dataset.embeddings is not None and _sample(dataset.table.path).str.isdecimal().all():
        paths, table = paths.str.replace("\\", "/").str.removeprefix("./"), dataset.table
        table["path"] = paths if len(paths) == len(table) else paths.combine_first(table.path)


def _by_paths(paths: pd.Series, given: pd.Series) -> Layout:
    """The folder that holds each file, unless that cannot be a person."""
    folders = folder_of(paths).str.removesuffix("/")
    holders = name_of(pd.Series(folders[given].unique()))
    plain = share(holders, SITTING, SPLIT, VIEW, HOLDER) <= 0.5 and "" not in holders.array
    if plain and holders.is_unique and len(holders) > 1:
        layout = Layout(name_of(folders), paths.str.slice(0, 0))
    else:
        layout = by_folders(paths.str.lstrip("/"), given)
        people = layout.labels[given]
        if (flat := (people == "").mean() > 0.5) or people.nunique() == 1:
            if named := by_names(paths, given, layout.parts, guess=bool(flat)):
                return named
            if flat:
                raise Unlabelled(
                    f"the labels are paths such as {excerpt(paths[given].iloc[0], 200)}, with no"
                    " folder per person: give each image's person, or a --pattern"
                )
    row = (layout.labels != "").idxmax()
    layout.notes = [f"The labels are from the paths: {paths[row]!r} is {layout.labels[row]!r}."]
    return layout


def _check_singles(dataset: Dataset, given: pd.Series) -> None:
    """No two images share a label. A gallery may be so, but more often something was misread."""
    labels = dataset.table.label
    if labels[given].nunique() < 0.99 * given.sum() or "part" in dataset.table:
        return

    def are_people(pieces: pd.Series, fewest: int = MOST_SOURCES + 1) -> bool:
        found = pieces[given]
        return bool((found != "").all() and fewest <= found.nunique() <= len(found) / 2)

    if are_people(folder_of(paths := labels.str.replace("\\", "/"))):
        return _relabel(dataset, _by_paths(paths, given))
    example = excerpt(labels[given.idxmax()])
    if are_people(names := extract(labels, r"(?P<name>\pL\D*)[ _-]\d+").name):
        note = f"Each label, such as {example}, ends in its photo's number, which was dropped."
        return _relabel(dataset, Layout(names, names.str.slice(0, 0), [note]))
    words = extract(labels, r"(?P<first>[^\s,;]+)[\s,;]+(?P<last>.+)")
    for person, row in (("first", "last"), ("last", "first")):
        fewest = 2 if person == "last" else MOST_SOURCES + 1
        if are_people(words[person], fewest) and words[row][given].str.contains(r"\d").all():
            raise FaceGraphError(
                f"the labels look like two columns, as in {example}: give only the person, or say"
                " where it is with a --pattern such as '* {label}'"
            )
    dataset.notes.append(
        f"Nearly every image has a label of its own, such as {example}. If only a part of that is"
        " the person, give a --pattern such as '{label}_*'."
    )


def _relabel(dataset: Dataset, layout: Layout) -> None:
    table = dataset.table
    table["label"] = layout.labels
    ignore(table, table.label == "", layout.otherwise)
    set_parts(table, layout.parts)
    dataset.notes += layout.notes
