"""A run's data, and ways to read only as much of it as a job needs."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from facegraph import memory
from facegraph.formats.dataset import Images, StrPath, as_text
from facegraph.formats.decisions import (
    REPEATING,
    StoredTable,
    chunks,
    compact,
    decisions_file,
    plain,
    take,
)
from facegraph.runs import folder as run_folder
from facegraph.runs.outcomes import count_outcomes
from facegraph.runs.stores import describe, reopen

PAIRS = {"label": "str", "other_label": "str", "score": "f4", "merged": "bool", "why": "str"}
LATER_COLUMNS = {"group": np.int8(-1), "typical": np.float32("nan")}  # version 1 lacks them


class Run:
    """A decision for every input, in the input's order.

    `decisions` is the whole table as text, for users to look at and edit. It is made on first use.
    The package itself goes through `read`, `rows`, `folder`, `find` and `chunks`, which follow
    those edits and otherwise leave the table on disk, or in a few bytes a row.
    """

    def __init__(
        self,
        decisions: pd.DataFrame | StoredTable,
        folders: pd.DataFrame,
        notes: list[str] | None = None,
        settings: dict[str, Any] | None = None,
        images: Images | None = None,
        run: Path | None = None,
        *,
        pairs: pd.DataFrame | None = None,
        vectors: np.ndarray | None = None,
    ) -> None:
        if isinstance(decisions, pd.DataFrame):
            decisions = decisions.reset_index(drop=True)
        self._original = decisions
        self._editable: pd.DataFrame | None = None
        self._labels: pd.DataFrame | None = None
        if "images" not in folders and {"label", "reason", "new_label"} <= set(decisions.columns):
            folders = count_outcomes(self.read(["label", "reason", "new_label"]), folders)
        self.folders = folders  # a row per label
        self.pairs = pd.DataFrame(columns=list(PAIRS)).astype(PAIRS) if pairs is None else pairs
        self.notes = notes or []
        self.settings = settings or {}  # the source, embedder, method and device
        self.images = images  # where the pictures are, if anywhere
        self.run = run  # the folder that it is stored in
        self.vectors = vectors  # the embeddings, if they are at hand

    @classmethod
    def open(cls, run: StrPath, images: StrPath | None = None) -> Self:
        """Reopen a stored run. `images` names the photos' folder, zip or .rec if it has moved."""
        file = decisions_file(run)
        file = file.with_name(run_folder.DECISIONS) if file.name == run_folder.CSV else file
        table, tables, vectors = run_folder.read_run(file)
        settings = table.about["settings"]
        found = cls(
            table,
            tables[run_folder.FOLDERS],
            table.about["notes"],
            settings,
            reopen(table.about["images"]),
            file.parent.absolute(),
            pairs=tables.get(run_folder.PAIRS),
            vectors=vectors,
        )
        return found.with_images(images, table.about["images"])

    def with_images(self, moved: StrPath | None, described: Any = None) -> Self:
        """The same run with its pictures in this folder, zip or .rec."""
        if moved is None:
            return self
        other = copy.copy(self)
        other.images = reopen(described or describe(self.images), moved)
        inputs = [*self.settings.get("inputs", ()), str(Path(moved).expanduser().absolute())]
        other.settings = self.settings | {"inputs": inputs}
        return other

    def leave_on_disk(self) -> None:
        """From now on, read the table that was just stored, if it takes much memory."""
        if self.run and self._editable is None and len(self) > memory.LARGE:
            self._original, self._labels = StoredTable(self.run / run_folder.DECISIONS), None
            memory.give_back(len(self))

    def unedited(self) -> Self:
        """The run without the edits made in `decisions`."""
        other = copy.copy(self)
        other._editable = other._labels = None
        return other

    def amend(self, **columns: Any) -> None:
        """Make the table as it stands, with these columns, the one that was decided."""
        table = compact(self.read(self.columns).assign(**columns))
        if self.vectors is not None:
            self.vectors = self.vectors[self.original_rows()]
        self._original, self._editable, self._labels = table, None, None

    @property
    def decisions(self) -> pd.DataFrame:
        """Path, label, keep, score, reason, new_label and the details. Edits are exported."""
        if self._editable is None:
            table = self._original
            self._editable = _completed(
                table.read() if isinstance(table, StoredTable) else plain(table), self.columns
            )
        return self._editable

    @decisions.setter
    def decisions(self, table: pd.DataFrame) -> None:
        self._editable = table

    @property
    def columns(self) -> list[str]:
        table = self._original if self._editable is None else self._editable
        return list(dict.fromkeys([*table.columns, *LATER_COLUMNS]))

    def __len__(self) -> int:
        return len(self._original if self._editable is None else self._editable)

    def read(self, columns: Sequence[str]) -> pd.DataFrame:
        """Every row of those of the columns that the run has, with repeating text as categories.

        `label` and `new_label` share their categories, which include the empty label.
        """
        table, names = self._table(columns)
        part = table.read(names, REPEATING) if isinstance(table, StoredTable) else table[names]
        return compact(_completed(part, columns))

    def rows(self, numbers: Any, columns: Sequence[str] | None = None) -> pd.DataFrame:
        """These rows as text, indexed by their numbers."""
        table, names = self._table(columns)
        numbers = np.asarray(numbers, np.int64)
        if isinstance(table, StoredTable):
            part = table.rows(np.unique(numbers), names).loc[numbers]
        else:
            part = take(table[names], numbers)
        return _completed(part, columns or self.columns)

    def folder(
        self, label: str | Iterable[str], columns: Sequence[str] | None = None
    ) -> pd.DataFrame:
        """The rows that are filed under this label or these labels, or were moved to them."""
        if self._labels is None or self._editable is not None:
            self._labels = self.read(["label", "new_label"])
        wanted = [label] if isinstance(label, str) else list(label)
        found = self._labels.label.isin(wanted) | self._labels.new_label.isin(wanted)
        return self.rows(np.flatnonzero(found), columns)

    def find(self, column: str, values: Any, columns: Sequence[str] | None = None) -> pd.DataFrame:
        """The rows that have one of these values in `column`."""
        wanted = pd.Index(values).unique()  # hashed once, however many chunks there are
        parts = self.chunks([column]) if column in self.columns else ()
        found = [part.index[wanted.get_indexer(part[column]) >= 0] for part in parts]
        return self.rows(np.concatenate([np.zeros(0, int), *found]), columns)

    def chunks(self, columns: Sequence[str] | None = None) -> Iterator[pd.DataFrame]:
        """The table as text, a part at a time, indexed by row number."""
        table, names = self._table(columns)
        if self._editable is not None:
            table = self.read(names)  # which turns edited labels into text
        for part in table.chunks(names) if isinstance(table, StoredTable) else chunks(table[names]):
            yield _completed(part, columns or self.columns)

    def original_rows(self) -> np.ndarray | slice:
        """Where each row stood before `decisions` was sorted or filtered; -1 if it was added."""
        if self._editable is None:
            return slice(None)
        before, now = self._before(["path", "label"]), self._editable[["path", "label"]]
        if before.equals(now.reset_index(drop=True)):
            return slice(None)
        before = before.drop_duplicates().reset_index(names="row")
        return now.merge(before, how="left").row.fillna(-1).to_numpy(np.int64)

    def _before(self, columns: list[str]) -> pd.DataFrame:
        table = self._original
        return table.read(columns) if isinstance(table, StoredTable) else plain(table[columns])

    def _table(self, columns: Sequence[str] | None) -> tuple[pd.DataFrame | StoredTable, list[str]]:
        """The table as it stands, and those of the columns that are in it."""
        table = self._original
        if self._editable is not None:
            table = self._editable.reset_index(drop=True)
            if columns is None or "new_label" in columns:
                table = table.assign(new_label=self._edited_labels(table))
        return table, [name for name in columns or table.columns if name in table.columns]

    def _edited_labels(self, table: pd.DataFrame) -> pd.Series:
        """`new_label`, brought into line with `keep` wherever only that has been edited."""
        labels = as_text(table.new_label)
        before = (
            self._before(["keep", "new_label"]).iloc[self.original_rows()].set_axis(table.index)
        )
        flipped = table[(table.keep != before.keep) & (labels == before.new_label)]
        merged = self.folders[self.folders.merged_into != ""]
        home = flipped.label.map(merged.set_index("label").merged_into).astype("str")
        labels[flipped.index] = home.fillna(flipped.label).where(flipped.keep.astype(bool), "")
        return labels


def _completed(table: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    missing = [name for name in columns if name in LATER_COLUMNS and name not in table]
    return table.assign(**{name: LATER_COLUMNS[name] for name in missing})
