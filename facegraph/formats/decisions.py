"""The decisions table on disk."""

import json
import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from facegraph.errors import FaceGraphError
from facegraph.formats import long_text, tables
from facegraph.formats.dataset import StrPath, as_text, check_version

VERSION = 2
ROW_GROUP = 1 << 16  # rows that are stored, and so read, together
COLUMNS = ["path", "label", "keep", "score", "reason", "new_label"]
LABELS = ("label", "new_label")
REPEATING = (*LABELS, "reason", "source", "part")  # text with few values
SPARSE = ("duplicate_of", "note")  # text that is mostly empty
BOX = ["x1", "y1", "x2", "y2"]
LANDMARKS = [f"l{axis}{point}" for point in range(1, 6) for axis in "xy"]
YES = ("true", "yes", "y", "t", "1", "1.0", "keep", "wahr", "vrai", "verdadero", "vero", "waar")
NO = ("false", "no", "n", "f", "0", "0.0", "remove", "falsch", "faux", "falso", "onwaar")


def compact(table: pd.DataFrame, names: Collection[str] = REPEATING) -> pd.DataFrame:
    """The table with these columns of text as categories, which take a few bytes a row.

    `label` and `new_label` share one sorted set of categories, which starts with the empty label.
    """
    present = [name for name in names if name in table]
    todo = [name for name in present if table[name].dtype != "category"]
    if not _share_categories([table[name] for name in LABELS if name in present]):
        todo += [name for name in LABELS if name in present]
    columns = {name: table[name] for name in todo}
    texts = {n: c if c.dtype == "category" else as_text(c) for n, c in columns.items()}
    return table.assign(**_categories(pa.table(texts)))


def _share_categories(columns: list[pd.Series]) -> bool:
    if any(column.dtype != "category" for column in columns):
        return False
    each = [column.cat.categories for column in columns]
    return all(
        one.equals(each[0]) and "" in one[:1] and one.is_monotonic_increasing for one in each
    )


def _categories(table: pa.Table) -> dict[str, pd.Categorical]:
    """Arrow does the work, since pandas takes seconds over a million labels."""
    coded = {
        name: table[name].dictionary_encode().unify_dictionaries() for name in table.schema.names
    }
    found = {}
    shared = [name for name in coded if name in LABELS]
    for names in (shared, *([name] for name in coded if name not in LABELS)):
        words = [chunk.dictionary for name in names for chunk in coded[name].chunks[:1]]
        words = [some.cast("large_string") for some in (pa.array([""]), *words)]
        known = pa.chunked_array(words).unique().sort()
        dtype = pd.CategoricalDtype(pd.Index(pd.array(known, dtype="str")))
        for name in names:
            found[name] = pd.Categorical.from_codes(_codes(coded[name], known), dtype=dtype)
    return found


def _codes(column: pa.ChunkedArray, known: pa.Array) -> np.ndarray:
    """Each row's place in `known`. A missing value is the empty text, which comes first."""
    kind = np.min_scalar_type(-len(known) - 1)
    if not len(column):
        return np.zeros(0, kind)
    places = pc.index_in(column.chunk(0).dictionary.cast(known.type), known)
    parts = (places.take(chunk.indices).fill_null(0).to_numpy() for chunk in column.chunks)
    return np.concatenate([part.astype(kind) for part in parts])


def plain(table: pd.DataFrame) -> pd.DataFrame:
    """The table with its categories spelt out as text."""
    spelt = {
        name: column.cat.categories.astype("str").array.take(
            column.array.codes, allow_fill=True, fill_value=""
        )
        for name, column in table.select_dtypes("category").items()
    }
    return table.assign(**spelt)


def take(table: pd.DataFrame, rows: Any) -> pd.DataFrame:
    """These rows as text. `iloc` would first join a long column's chunks into one."""
    rising, back = np.unique(np.asarray(rows, np.int64), return_inverse=True)
    groups = np.split(rising, np.flatnonzero(np.diff(rising // ROW_GROUP)) + 1)
    parts = [plain(table[:0])]
    for group in filter(len, groups):
        parts.append(plain(table.iloc[group[0] : group[-1] + 1].iloc[group - group[0]]))
        long_text.release()
    return pd.concat(parts).iloc[back]


def chunks(table: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """The table as text, `ROW_GROUP` rows at a time."""
    return map(plain, long_text.parts(table, ROW_GROUP))


def write_parquet(
    table: pd.DataFrame | Iterable[pd.DataFrame], path: Path, about: dict[str, Any]
) -> None:
    """Write a table or its chunks, with the format's version and `about` in its metadata."""
    parts = chunks(table) if isinstance(table, pd.DataFrame) else table
    arrow = (pa.Table.from_pandas(part, preserve_index=False) for part in parts)
    first = next(arrow)
    schema = first.schema.with_metadata({b"facegraph": json.dumps({"version": VERSION, **about})})
    repeating = [name for name in schema.names if name in (*REPEATING, *SPARSE, "group", "faces")]
    with pq.ParquetWriter(
        path, schema, use_dictionary=repeating, write_statistics=False, write_page_checksum=True
    ) as writer:
        for part in chain([first], arrow):
            writer.write_table(part.cast(schema))


def read_about(path: Path) -> dict[str, Any] | None:
    """What `write_parquet` recorded, or None for any other file."""
    try:
        about = json.loads((pq.read_schema(path).metadata or {})[b"facegraph"])
    except (OSError, KeyError, ValueError, pa.ArrowException):
        return None
    check_version(about["version"], VERSION, path)
    return about


def is_damaged(path: Path) -> bool:
    """Whether a file that is named as Parquet cannot be opened as Parquet."""
    try:
        pq.read_schema(path)
    except (OSError, pa.ArrowException):
        return True
    return False


class StoredTable:
    """A table of a run, read in parts. It stays the same table if a rerun replaces the file."""

    def __init__(self, path: Path, content: bytes | None = None) -> None:
        self.path = path
        with self._reading():
            if content is None and os.name == "nt":  # nobody could replace a file held open there
                content = path.read_bytes()
            self._file = pa.OSFile(str(path)) if content is None else pa.BufferReader(content)
            self._layout = pq.read_metadata(self._file)
            schema = self._layout.schema.to_arrow_schema()
            self.about: dict[str, Any] = json.loads(self._layout.metadata[b"facegraph"])
        check_version(self.about["version"], VERSION, path)
        self.columns: list[str] = schema.names
        groups = map(self._layout.row_group, range(self._layout.num_row_groups))
        self._starts = np.cumsum([0, *(group.num_rows for group in groups)])

    def __reduce__(self) -> tuple[type, tuple[Path, bytes]]:
        """A copy takes the content along, since the path may by now hold another run's table."""
        return StoredTable, (self.path, self._file.read_at(self._file.size(), 0))

    def __len__(self) -> int:
        return self._layout.num_rows

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except MemoryError:
            raise
        except (OSError, KeyError, TypeError, ValueError, pa.ArrowException):
            raise _damaged(self.path) from None

    def _read(self, groups: Iterable[int], columns: list[str], coded: Collection[str]) -> pa.Table:
        with self._reading():
            reader = pq.ParquetFile(
                self._file,
                metadata=self._layout,
                read_dictionary=[name for name in columns if name in coded],
                page_checksum_verification=True,
                pre_buffer=False,
            )
            return reader.read_row_groups(list(groups), columns)

    def read(self, columns: list[str] | None = None, coded: Collection[str] = ()) -> pd.DataFrame:
        """Every row. The columns in `coded` come as categories."""
        names = self.columns if columns is None else columns
        table = self._read(range(len(self._starts) - 1), names, coded)
        repeating = [name for name in names if name in coded]
        rest = table.drop_columns(repeating).to_pandas()
        return rest.assign(**_categories(table.select(repeating)))[names]

    def rows(self, numbers: np.ndarray, columns: list[str]) -> pd.DataFrame:
        """These rows, which are in rising order, from only the row groups that hold them."""
        within = np.split(numbers, np.searchsorted(numbers, self._starts[1:-1]))
        parts = [
            self._read([group], columns, ()).take(some - self._starts[group])
            for group, some in enumerate(within)
            if len(some)
        ]
        table = pa.concat_tables(parts or [self._read([], columns, ())])
        return table.to_pandas().set_axis(numbers)

    def chunks(self, columns: list[str]) -> Iterator[pd.DataFrame]:
        """A row group at a time, indexed by row number."""
        for group, (start, stop) in enumerate(pairwise(self._starts)):
            yield self._read([group], columns, ()).to_pandas().set_axis(range(start, stop))


def _damaged(path: Path) -> FaceGraphError:
    return FaceGraphError(
        f"{path} is damaged, or is not as `facegraph clean` wrote it: restore it from a copy, or"
        " clean again into that folder, which keeps your overrides"
    )


def decisions_file(run: StrPath) -> Path:
    """The decisions of a run's folder, or the file itself."""
    path = Path(run).expanduser()
    file = path / "decisions.parquet" if path.is_dir() else path
    if not file.is_file():
        raise FaceGraphError(f"{file} does not exist: `facegraph clean INPUT --out DIR` writes it")
    return file


def read_decisions(run: StrPath) -> pd.DataFrame:
    """The decisions in a run's folder, a decisions.parquet or a decisions.csv."""
    file = decisions_file(run)
    if read_about(file):
        return StoredTable(file).read()
    if file.suffix in tables.PARQUET and is_damaged(file):
        raise _damaged(file)
    table = tables.read_table(file, COLUMNS)
    for name in COLUMNS:
        table[name] = tables.need_column(table, [name], file)
    table["keep"] = read_flags(table.keep, file)
    table["score"] = pd.to_numeric(table.score.str.replace(",", "."), errors="coerce")
    return table.reset_index(drop=True)


def read_flags(cells: pd.Series, source: object) -> pd.Series:
    """A `keep` column as people and spreadsheets spell it."""
    words = cells.str.lower()
    if (odd := ~words.isin(YES + NO)).any():
        row = odd.idxmax()
        raise FaceGraphError(f"{source}, row {row}: keep is {cells[row]!r}; write true or false")
    return words.isin(YES)
