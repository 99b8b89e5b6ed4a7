"""Which images of a reviewed run go into a training set, and under which class numbers."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import Any, TypedDict, Unpack

import numpy as np
import pandas as pd

from facegraph import reasons
from facegraph.arrays import slices, stable_order, tally
from facegraph.errors import FaceGraphError
from facegraph.formats import metadata as people
from facegraph.formats.dataset import StrPath
from facegraph.formats.decisions import BOX, LANDMARKS
from facegraph.formats.long_text import on_disk
from facegraph.runs import classes as numbering
from facegraph.runs.folder import CACHE
from facegraph.runs.inputs.embedding import choose_embedder
from facegraph.runs.inputs.opening import Input, Source, cleaned_set
from facegraph.runs.keywords import check_keywords
from facegraph.runs.lookup import places
from facegraph.runs.overlap.comparing import compare
from facegraph.runs.reviewed import reviewed
from facegraph.runs.run import Run
from facegraph.words import counted

PATHS = 1 << 21  # that are gathered at a time. In a shuffled set, each time reads them all


class Choice(TypedDict, total=False):
    """What `export` and `Result.dataset` can leave out or take in."""

    metadata: StrPath | pd.DataFrame | None  # a table with a row per person
    key: str | None  # its column of labels, if that cannot be worked out
    where: str | Iterable[str]  # conditions on its columns, such as "gender=f" or "born>=1950"
    min_images: int  # leave out people with fewer
    min_typical: float | None  # leave out kept images that are less typical of their person
    min_score: float | None  # the score that an image needs to stay in its folder, for 0.5
    part: str | None  # only this split or group
    renumber: bool  # forget the class numbers of earlier exports


@dataclass
class Selection:
    rows: pd.DataFrame  # by class: label, new_label, class, and the columns asked for
    classes: pd.Index  # the label of each class number
    notes: list[str]
    file: Path | None  # where the class numbers belong, unless they are there already

    def remember(self) -> None:
        """Keep the class numbers for next time."""
        try:
            if self.file:
                numbering.write_classes(self.file, self.classes)
        except OSError as error:
            self.notes.append(f"The class numbers may change, as they cannot be stored: {error}.")


def select(
    run: Run,
    overrides: StrPath | pd.DataFrame | None,
    columns: Sequence[str],
    without: Sequence[Source] = (),
    search: Mapping[str, Any] = MappingProxyType({}),
    **choice: Unpack[Choice],
) -> Selection:
    """The chosen rows. `search` has the options with which the sets `without` are compared."""
    check_keywords(choice, Choice)
    where = choice.get("where", ())
    where = [where] if isinstance(where, str) else list(where)
    if (choice.get("metadata") is None) == bool(where):
        raise FaceGraphError("--metadata and --where go together: a table, and conditions on it")
    judged, notes = _thresholded(run, choice.get("min_score"), choice.get("min_typical"))
    _, labels, applied = reviewed(judged, overrides)
    notes += applied
    table = run.read(["label", "part"]).assign(new_label=labels)
    if part := choice.get("part"):
        table["new_label"] = _in_part(table, part)
    chosen = (table.new_label != "").to_numpy(copy=True)
    if where:
        known = people.read_metadata(
            choice["metadata"], table.new_label[chosen].astype("str"), choice.get("key")
        )  # type: ignore[arg-type]
        selected = people.select(known, where)
        notes.append(
            f"The metadata describes {(known != '').any(axis=1).sum():,} of"
            f" {counted(len(known), 'person', 'people')}, and selects {len(selected):,}."
        )
        chosen &= table.new_label.isin(selected.index).to_numpy()
    if without:
        chosen &= ~_shared(run, table.new_label.where(chosen, ""), without, notes, **search)
    if (least := choice.get("min_images", 1)) > 1:
        sizes = table.new_label[chosen].value_counts()
        chosen &= table.new_label.isin(sizes.index[sizes >= least]).to_numpy()
        few = counted(sizes.between(1, least - 1).sum(), "person", "people")
        notes.append(f"Left out {few} with fewer than {least} images.")
    if not chosen.any():
        raise FaceGraphError(" ".join(["no image is left to export.", *notes]))

    settings = {name: choice.get(name) for name in ("min_typical", "min_score", "part")}
    settings |= {"where": sorted(where), "min_images": least > 1 and int(least)}
    settings["without"] = sorted(source.name for source in without)
    file = run.run and numbering.file_for(run.run, {k: v for k, v in settings.items() if v})
    earlier = numbering.read_classes(None if choice.get("renumber") else file)
    classes = numbering.extended(earlier, table[chosen].reset_index(drop=True))
    rows = _in_classes(table, chosen, classes)
    if unused := int((tally(rows["class"].to_numpy(), len(classes)) == 0).sum()):
        notes.append(
            f"{counted(unused, 'class number is', 'class numbers are')} unused, so that the others"
            " stay as in the last export. --renumber closes the gaps."
        )
    for name in columns:
        if name == "path":
            parts = (rows.index[part] for part in slices(len(rows), PATHS))
            rows[name] = on_disk(run.rows(numbers, [name]).path for numbers in parts).array
        elif name in run.columns:
            rows[name] = run.read([name])[name].array.take(rows.index.to_numpy())
    stored = len(classes) == len(earlier)
    return Selection(rows.reset_index(drop=True), classes, notes, None if stored else file)


def _shared(
    run: Run,
    labels: pd.Series,
    tests: Sequence[Source],
    notes: list[str],
    embedder: Any = None,
    device: str = "auto",
    progress: bool = False,
) -> np.ndarray:
    """The rows whose person or photo is in one of the test sets."""
    ours = Source("the run", cleaned_set(run, labels), Input(run), run)
    model = choose_embedder([ours, *tests], embedder)
    cache = run.run / CACHE if run.run else None
    shared = np.zeros(len(labels), bool)
    for test in tests:
        found = compare([ours], [test], model, cache, device, progress)
        people = labels.isin(found.people.label).to_numpy()
        photos = np.setdiff1d(found.photos.row, np.flatnonzero(people))
        shared |= people
        shared[photos] = True
        who = counted(found.people.label.nunique(), "person", "people")
        notes += found.notes
        notes.append(
            f"Left out {who} and {counted(len(photos), 'other photo')} that {test.name} has too."
        )
    return shared


def _in_part(table: pd.DataFrame, part: str) -> pd.Series:
    parts = table.part.cat.categories if "part" in table else pd.Index([], dtype="str")
    if (wanted := parts[("/" + parts + "/").str.contains(f"/{part}/", regex=False)]).empty:
        found = ", ".join(filter(None, parts[:12])) or "no parts"
        raise FaceGraphError(f"the run has no part {part!r}: it has {found}")
    return table.new_label.where(table.part.isin(wanted), "")


def _thresholded(
    run: Run, min_score: float | None, min_typical: float | None
) -> tuple[Run, list[str]]:
    """The run as if it had been decided with these thresholds. Overrides still come after."""
    if min_score is None and min_typical is None:
        return run, []
    for name, value in (("--min-score", min_score), ("--min-typical", min_typical)):
        if value is not None and not 0 <= value <= 1:
            raise FaceGraphError(f"{name} is {value}: give a number from 0 to 1")
    table = run.read([name for name in run.columns if name not in ("note", *BOX, *LANDMARKS)])
    kept = table.keep & (table.reason == reasons.KEPT)
    if min_typical and kept.any() and table.typical.isna().all():
        raise FaceGraphError("this run does not say how typical its images are: clean it again")
    dropped = kept & ((table.score < (min_score or 0)) | (table.typical < (min_typical or 0)))
    # A close call comes back, but not a copy, a moved face, or one of another person's group.
    doubted = (table.reason == reasons.WRONG_PERSON) & (table.new_label == "") & (table.group < 1)
    doubted &= table.duplicate_of == ""
    restored = doubted & (
        table.score >= (min_score if min_score is not None and min_score < 0.5 else np.inf)
    )
    merged = run.folders[run.folders.merged_into != ""].set_index("label").merged_into
    own = table.label[restored].astype("str")
    homes = own.map(merged).astype("str").fillna(own)
    table["reason"] = table.reason.cat.set_categories(reasons.ALL)
    table.loc[dropped, ["keep", "reason", "new_label"]] = [False, reasons.WRONG_PERSON, ""]
    table.loc[restored, ["keep", "reason"]] = [True, reasons.KEPT]
    table.loc[restored, "new_label"] = homes
    note = f"The thresholds left out {counted(dropped.sum(), 'image')}"
    note += f", and took back {restored.sum():,}." if restored.any() else "."
    return Run(table, run.folders, [], run.settings, run.images, run.run, pairs=run.pairs), [note]


def _in_classes(table: pd.DataFrame, chosen: np.ndarray, classes: pd.Index) -> pd.DataFrame:
    """The chosen rows with their `class` and in its order, each person's own images first."""
    names, codes = table.new_label.cat.categories, table.new_label.array.codes
    numbers = places(names, classes).astype(np.int32)
    guest = places(table.label.cat.categories, names)[table.label.array.codes] != codes
    order = stable_order(np.where(chosen, (2 * numbers)[codes] + guest, -1))
    rows = table.iloc[order[len(table) - chosen.sum() :]]  # the others come first, by their -1
    return rows.assign(**{"class": numbers.astype(np.int64)[rows.new_label.array.codes]})
