"""Tables of text, read as people and spreadsheets save them and written safely for them."""

import codecs
import csv
import io
import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from facegraph.errors import FaceGraphError
from facegraph.formats import long_text
from facegraph.formats.dataset import CHUNK, StrPath, as_text
from facegraph.formats.names import IMAGE, excerpt

# Column names, best first, in the spelling of `plain_name`.
PATH: tuple[str, ...] = (
    "path",
    "imagepath",
    "filepath",
    "imgpath",
    "paths",
    "file",
    "filename",
    "image",
    "img",
)
PATH += ("imagename", "imgname", "imagefile")
LABEL: tuple[str, ...] = (
    "label",
    "labels",
    "identity",
    "person",
    "personid",
    "class",
    "classid",
    "subject",
    "name",
)
LABEL += ("identityid", "subjectid", "celebid", "personname", "classname", "celebrity", "cls")
PARQUET = (".parquet", ".pq")
SUFFIXES = (".csv", ".tsv", ".tab", ".jsonl", *PARQUET)
DELIMITERS = ",\t;|"
FORMULA = r"[\s']*[=+\-@]|[\t\r]"  # what a spreadsheet may run when a cell starts with it
NUMERIC = r"\d[\d.,:/eE+\- ]*$"  # what it may turn into a number or a date
ERRORS = ("#N/A", "#NAME?", "#REF!", "#VALUE!", "#DIV/0!", "#NUM!", "#NULL!")
_TEXT = {*PATH, *LABEL} - {"image", "img"}  # columns that are text even when stored as bytes
_HEAD = 50  # rows in which the header is looked for


@dataclass(frozen=True)
class Loaded:
    """A file that is already in memory, as one from a zip is. It reads as a Path does."""

    path: Path
    data: bytes

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def suffix(self) -> str:
        return self.path.suffix

    def is_file(self) -> bool:
        return True

    def read_bytes(self) -> bytes:
        return self.data

    def __str__(self) -> str:
        return str(self.path)


File = Path | Loaded


def decode(data: bytes, legacy: str = "windows-1252") -> str:
    """Text in UTF-8, in any Unicode form with a byte-order mark, or else in `legacy`."""
    if not data.removeprefix(codecs.BOM_UTF8):
        return ""
    from bs4 import UnicodeDammit  # slow to import, and most inputs have no text file

    return UnicodeDammit(data, user_encodings=["utf-8", legacy]).unicode_markup or ""


def read_text(path: File) -> bytes:
    """A text file's content, as UTF-8."""
    if not path.is_file():
        raise FaceGraphError(f"{path} is not a file")
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise FaceGraphError(f"{path} is a workbook: save its sheet as CSV (UTF-8)")
    text = decode(path.read_bytes())
    if "\0" in text:
        raise FaceGraphError(f"{path} is not text in a known encoding: save it as UTF-8")
    return text.rstrip("\x1a").encode()


def read_lines(path: File) -> pd.Series:
    """A file's lines, trimmed and indexed by line number, without the blank ones."""
    text, parts = io.TextIOWrapper(io.BytesIO(read_text(path)), "utf-8"), []
    while block := text.read(4 * CHUNK) + text.readline():  # it ends every line with \n
        lines = pc.split_pattern(pa.array([block.removesuffix("\n")], "large_utf8"), "\n")
        parts.append(pc.utf8_trim_whitespace(lines.flatten()))
    del text
    lines = pd.Series(pd.array(pa.chunked_array(parts, pa.large_string()), dtype="str"))
    lines.index += 1
    return lines if (filled := lines != "").all() else lines[filled]


def plain_name(name: str) -> str:
    """`Image Path` and `image_path` are both `imagepath`."""
    return re.sub(r"[\W_]", "", name.casefold())


def find_column(table: pd.DataFrame, names: Sequence[str]) -> str | None:
    """The column with the first of these names, whatever its case and spacing."""
    for name in map(plain_name, names):
        found = [column for column in table.columns if plain_name(str(column)) == name]
        if len(found) > 1:
            raise FaceGraphError(f"the table has {len(found)} columns named {name}: keep one")
        if found:
            return found[0]
    return None


def need_column(table: pd.DataFrame, names: Sequence[str], source: object) -> pd.Series:
    """That column's values, or an error that lists the columns there are."""
    if (column := find_column(table, names)) is None:
        found = ", ".join(excerpt(name, 40) for name in table.columns[:12])
        raise FaceGraphError(f"{source} has no column named {names[0]}: its header has {found}")
    return table[column]


def label_column(table: pd.DataFrame, source: object, column: str | None = None) -> pd.Series:
    """The labels in `column`, or else in the first likely column that is not one of files."""
    if column:
        return need_column(table, [column], source)
    found = [name for known in (*LABEL, "id") if (name := find_column(table, [known])) is not None]
    if not found:
        try:
            need_column(table, LABEL, source)
        except FaceGraphError as error:
            raise FaceGraphError(f"{error}. Name the column with --labels") from None
    return table[min(found, key=lambda name: are_files(as_text(table[name].head(50))))]


def are_files(cells: pd.Series) -> bool:
    """Whether most of these are the names of images."""
    return bool(cells[cells != ""].str.contains(IMAGE + "$").mean() > 0.5)


def as_numbers(cells: pd.Series, source: object) -> np.ndarray:
    """A column as float32, with NaN where it is empty. A decimal comma is taken for a point."""
    if cells.dtype.kind in "fiu":
        return cells.to_numpy(np.float32, na_value=np.nan)
    text = as_text(cells).str.replace(",", ".").str.replace("\u2212", "-")
    numbers = pd.to_numeric(text, errors="coerce")
    if (odd := numbers.isna() & ~text.str.lower().isin(["", "nan", "na", "none", "null"])).any():
        row = odd.idxmax()
        raise FaceGraphError(f"{source}, row {cells.index[row]}: {excerpt(text[row])} is no number")
    return numbers.to_numpy(np.float32, na_value=np.nan)


def text_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """A DataFrame as `read_table` would give it, with its rows numbered from 1."""
    frame = frame.reset_index(drop=frame.index.name is None or frame.index.name in frame)
    table = pd.DataFrame({str(name): as_text(frame[name], f"{name}") for name in frame})
    return table.set_axis(table.index + 1)


def read_table(
    source: StrPath | Loaded | pd.DataFrame, wanted: Collection[str] = ()
) -> pd.DataFrame:
    """A CSV, TSV, JSON Lines or Parquet file as text, indexed by a spreadsheet's row numbers.

    The header is the first row that names one of the `wanted` columns, or else the first that is
    as wide as the rest. Title rows, empty rows, unnamed columns and padding are dropped.
    """
    if isinstance(source, pd.DataFrame):
        return text_frame(source)
    path = source if isinstance(source, Loaded) else Path(source).expanduser()
    if path.suffix.lower() in PARQUET:
        return text_frame(_read_parquet(path))
    if path.suffix.lower() == ".jsonl":
        records = read_records(path)
        nested = [name for name in records if records[name].map(type).isin([list, dict]).any()]
        return _each_text(text_frame(records.drop(columns=nested)), lambda cells: cells.str.strip())
    data = read_text(path)
    return pd.concat(read_chunks(path, data, find_header(path, data, wanted)))


def _read_parquet(path: File) -> pd.DataFrame:
    """The columns that hold neither images nor vectors."""
    source = pa.BufferReader(path.data) if isinstance(path, Loaded) else path
    try:
        fields = [field for field in pq.read_schema(source) if not field.type.num_fields]
        flat = [
            f.name for f in fields if "binary" not in str(f.type) or plain_name(f.name) in _TEXT
        ]
        return pq.read_table(source, columns=flat).to_pandas()
    except (pa.ArrowException, OSError):
        raise FaceGraphError(f"cannot read {path}: it is not a whole Parquet file") from None


def read_records(path: File) -> pd.DataFrame:
    """JSON Lines, with each value as it is written: the text "007" does not become 7."""
    records = []
    for number, line in read_lines(path).items():
        try:
            records.append({**json.loads(line)})
        except (ValueError, TypeError, RecursionError):
            raise FaceGraphError(f"{path}, line {number} is not a JSON object") from None
    return pd.DataFrame(records, dtype=object)


@dataclass(frozen=True)
class Header:
    delimiter: str
    body: int  # the number of rows above the first row of data
    names: list[str]  # empty for a column to leave out


def find_header(
    path: File, data: bytes, wanted: Collection[str] = (), delimiters: str = DELIMITERS
) -> Header:
    head, names = data[: 1 << 19].decode(errors="ignore"), set(map(plain_name, wanted))
    try:
        found = [_header(head, delimiter, names) for delimiter in delimiters]
    except csv.Error as error:
        raise FaceGraphError(f"cannot read {path}: {error}") from None
    if not any((header := max(found, key=lambda pair: pair[0])[1]).names):
        raise FaceGraphError(f"{path} is empty")
    return header


def read_chunks(
    path: File, data: bytes, header: Header, numeric: Collection[int] = ()
) -> Iterator[pd.DataFrame]:
    """The rows below the header, as text but for the columns at the positions in `numeric`."""
    columns = range(len(header.names) + 2)
    try:
        with pd.read_csv(
            io.BytesIO(data),
            sep=header.delimiter,
            names=columns,
            header=None,
            skiprows=header.body,
            dtype={i: str for i in columns if i not in numeric},
            na_filter=False,
            skipinitialspace=True,
            skip_blank_lines=False,
            low_memory=False,
            chunksize=16 * CHUNK // max(len(columns), 16),
        ) as chunks:
            for chunk in chunks:
                yield _tidy(chunk, header.names, path, header.body + 1)
    except pd.errors.ParserError as error:
        raise FaceGraphError(f"cannot read {path}: {' '.join(str(error).split())}") from None


def _tidy(cells: pd.DataFrame, names: list[str], path: File, first_row: int) -> pd.DataFrame:
    if not isinstance(cells.index, pd.RangeIndex):  # pandas makes an index of surplus cells
        raise FaceGraphError(f"{path} has rows with more cells than its header")
    cells = _each_text(cells, lambda column: column.str.strip()).set_axis(cells.index + first_row)
    filled = cells != ""
    width = _extent(names)
    if (spilt := filled.iloc[:, width:].any(axis=1)).any():
        raise FaceGraphError(
            f"{path}, row {spilt.idxmax()} has more cells than the header:"
            " name every column, and put quotes around text that holds a separator"
        )
    named = [i for i, name in enumerate(names) if name]
    cells = cells[named].set_axis([names[i] for i in named], axis=1)
    cells = cells[filled[named].any(axis=1) & (cells != cells.columns.to_list()).any(axis=1)]
    return _each_text(cells, _unguard) if len(cells) else cells


def _each_text(cells: pd.DataFrame, change: Callable[[pd.Series], pd.Series]) -> pd.DataFrame:
    return cells.apply(lambda column: change(column) if column.dtype == "str" else column)


def _extent(cells: list[str]) -> int:
    return max((i + 1 for i, cell in enumerate(cells) if cell), default=0)


def _header(text: str, delimiter: str, wanted: set[str]) -> tuple[tuple, Header]:
    """How well this delimiter fits, and the header that it gives."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    rows = [[cell.strip() for cell in row] for row in islice(reader, _HEAD)] or [[]]
    extents = [_extent(row) for row in rows]
    widths = Counter(extent for extent in reversed(extents) if extent > 1)
    usual, regular = widths.most_common(1)[0] if widths else (1, 0)
    hits = [len(wanted & set(map(plain_name, row))) for row in rows]
    if max(hits):
        start = max(range(len(rows)), key=lambda i: (hits[i], extents[i] >= usual))
    else:
        start = next((i for i, extent in enumerate(extents) if extent >= usual), 0)
    return (max(hits), regular, usual), Header(delimiter, start + 1, rows[start])


def _unguard(column: pd.Series) -> pd.Series:
    if not column.str.startswith("'").any():
        return column
    return column.mask(column.str.match(rf"'(?:{FORMULA}|{NUMERIC})"), column.str.slice(1))


def write_csv(table: pd.DataFrame | Iterable[pd.DataFrame], path: Path) -> None:
    """Write a table or its chunks as UTF-8 that spreadsheets recognise.

    An apostrophe goes before any would-be formula.
    """
    chunks = long_text.parts(table, CHUNK) if isinstance(table, pd.DataFrame) else table
    with path.open("wb") as file:
        for chunk in chunks:
            if not file.tell():
                file.write(codecs.BOM_UTF8 + ",".join(chunk.columns).encode() + b"\n")
            part = pa.Table.from_pandas(chunk, preserve_index=False)
            safe = pa.table([_guard(column) for column in part.columns], part.column_names)
            pyarrow.csv.write_csv(safe, file, pyarrow.csv.WriteOptions(include_header=False))


def _guard(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_floating(column.type):
        return pc.round(column.cast(pa.float64()), 4)
    if not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
        return column
    initials = pc.unique(pc.utf8_slice_codeunits(column, 0, 1)).drop_null().to_pylist()
    if all(not initial or initial.isalnum() for initial in initials):
        return column
    return pc.replace_substring_regex(column, rf"^({FORMULA}|'{NUMERIC})", r"'\1")
