"""From a run and its overrides to each image's label in the cleaned set."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from facegraph import reasons
from facegraph.arrays import tally
from facegraph.errors import FaceGraphError
from facegraph.runs.lookup import among, places
from facegraph.runs.overrides.copies import OUT, Labelling, settle_copies
from facegraph.runs.overrides.file import FOLDER, Source, name_of, parse, read_cells
from facegraph.runs.overrides.matching import ABSENT, WHOLE, match
from facegraph.runs.overrides.people import People
from facegraph.runs.run import Run
from facegraph.words import counted

NEEDED = ["label", "new_label", "keep", "reason"]


class Corrected(NamedTuple):
    labels: pd.Series  # each row's label in the cleaned set, or empty, as categories
    notes: list[str]
    rows: pd.DataFrame  # the overrides, as `interpret` gives them
    people: People


def corrected(run: Run, source: Source, table: pd.DataFrame | None = None) -> Corrected:
    """Apply the overrides in a file or a table: those of folders, and then those of photos.

    A caller that already holds `run.read(NEEDED)` can pass it as `table`.
    """
    table, name = run.read(NEEDED) if table is None else table, name_of(source)
    rows, people = interpret(run, table, read_cells(source), name)
    if len(wrong := rows[rows.problem != ""]):
        raise FaceGraphError(f"{name}, row {wrong.index[0]}: {wrong.problem.iloc[0]}")
    if rows.empty:
        return Corrected(table.new_label, [] if source is None else _notes(rows, 0), rows, people)

    known = table.label.cat.categories
    named = pd.Index([*people.names, *people.names.values(), *people.targets], dtype="str")
    named = named.append(pd.Index(rows.target)).unique()
    names = known.append(named[~among(named, known)])
    before = table.new_label.cat.codes.to_numpy(np.int32)
    after = _labels(run, table, rows[rows.row >= 0], people, names)

    labels = pd.Series(pd.Categorical.from_codes(after, names, validate=False))
    notes = _notes(rows, int(np.count_nonzero(after != before)))
    used = tally(after, len(names))[len(known) :] > 0
    if len(fresh := names[len(known) :][used]):
        notes.append(f"They add {counted(len(fresh), 'label')}, such as {fresh[0]!r}.")
    return Corrected(labels, notes, rows, people)


def interpret(
    run: Run, table: pd.DataFrame, cells: pd.DataFrame, name: str
) -> tuple[pd.DataFrame, People]:
    """The rows as `match` gives them, with the label that each photo is sent to as `target`."""
    rows = match(run, parse(cells, name), table.label.cat.categories)
    people = People(run.folders, rows[rows.row == WHOLE], name)

    # A row of decisions.csv that somebody edited still has the run's own new_label in it.
    present = (rows.row >= 0).to_numpy()
    decided = table.iloc[np.where(present, rows.row, 0)].set_axis(rows.index)
    unchanged = rows.new_label == decided.new_label.astype("str")
    home = rows.label.map(people.name).astype("str")
    leftover = (
        (unchanged & decided.keep) | (rows.new_label == home) | (rows.new_label == rows.label)
    )
    elsewhere = (rows.new_label != "") & (rows.stamped | ~leftover)
    rows["target"] = rows.new_label.where(elsewhere, rows.label.where(rows.keep, ""))

    rows.loc[present & rows.keep & elsewhere & unchanged, "problem"] = (
        "it both keeps an image and moves it. Empty its new_label to keep it, or set keep to false"
        " to move it"
    )
    rows.loc[present & rows.keep & (rows.target == ""), "problem"] = "the image needs a new_label"
    return rows, people


def _labels(
    run: Run, table: pd.DataFrame, photos: pd.DataFrame, people: People, names: pd.Index
) -> np.ndarray:
    """Each row's label, as its place in `names`."""
    codes = partial(places, known=names)
    merged, person = np.tile(np.arange(len(names), dtype=np.int32), (2, 1))
    merged[codes(people.merged)] = codes(people.merged.values())
    person[codes(people.names)] = codes(people.names.values())
    home = np.where(np.isin(person, codes(people.dropped)), OUT, person)

    label = table.label.cat.codes.to_numpy()
    before = table.new_label.cat.codes.to_numpy()
    at_home = table.keep.to_numpy(bool) & (before == merged[label])
    after = home[np.where(at_home, label, before)]

    # A photo's own row wins over its folder's, but a dropped person takes in nobody else's photo.
    photos = photos.drop_duplicates("row", keep="last")
    at, target = photos.row.to_numpy(), codes(photos.target)
    after[at] = np.where(person[target] == label[at], label[at], home[target])
    chosen = np.zeros(len(table), bool)
    chosen[at] = True

    kept = np.zeros(len(names), bool)
    kept[codes(people.targets.keys() - people.dropped)] = True
    restored = kept[label] & (table.reason == reasons.GARBAGE).to_numpy()
    settle_copies(run, Labelling(label, before, after, restored, chosen, home))
    return after


def _notes(rows: pd.DataFrame, changed: int) -> list[str]:
    present = rows[rows.row != ABSENT]
    latest = present.drop_duplicates(["row", "label", "not_same_as"], keep="last")
    applied = latest.index.nunique()
    notes = [f"Applied {counted(applied, 'override')}, which changed {counted(changed, 'image')}."]
    if older := present.index.nunique() - applied:
        notes.append(f"Later rows replace {counted(older, 'earlier one')}.")
    return notes + absent_notes(rows)


def absent_notes(rows: pd.DataFrame) -> list[str]:
    """A sentence on the overrides that wait for something that is no longer in the run, if any."""
    if (gone := rows[rows.row == ABSENT]).empty:
        return []
    example = gone.path.where(gone.path != FOLDER, gone.label).iloc[0]
    return [
        f"{counted(len(gone), 'override is', 'overrides are')} about photos or folders that have"
        f" been deleted or replaced, such as {example!r}."
    ]
