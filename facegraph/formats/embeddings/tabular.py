"""Embeddings in a table: a column for each value, or one column of whole vectors."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from facegraph.arrays import joined
from facegraph.errors import FaceGraphError
from facegraph.formats import tables
from facegraph.formats.containers.access import read_span
from facegraph.formats.containers.parquet import opened
from facegraph.formats.dataset import Dataset, Options, as_text
from facegraph.formats.embeddings import VECTORS
from facegraph.formats.embeddings.arrays import (
    from_arrays,
    from_columns,
    from_frame,
    labels_for,
)
from facegraph.formats.names import one_spelling

NARROWEST = 16  # a box with five landmarks makes 14 numbers
_VALUE = "[-+\u2212]?" r"\d*[.,]?\d+(?:[eE][-+]?\d+)?"
_RUN = rf'(?:{_VALUE}"?[\s,;|]+"?){{{NARROWEST - 1}}}{_VALUE}'
_NOT_VECTORS = r"(?i).*(?:landmark|lmk?|pt|point|kp|attr|au)s?_?[xy]?|[xy]"


def holds_vectors(file: Path) -> bool:
    """Whether this table has embeddings, going by its first rows."""
    if file.suffix.lower() in tables.PARQUET:
        with opened(file) as parquet:
            fields = list(parquet.schema_arrow)
        nested = pd.DataFrame(columns=[field.name for field in fields if field.type.num_fields])
        floats = [field.name for field in fields if pa.types.is_floating(field.type)]
        return tables.find_column(nested, VECTORS) is not None or bool(numbered(floats))
    head = _head(file)
    runs = as_text(head.splitlines()[:50]).str.contains(_RUN)
    if not runs.any() and "[" not in head:
        return False
    if file.suffix.lower() == ".jsonl":
        return any(f'"{word}"' in head.lower() for word in VECTORS) and bool(runs.any())
    return _columns(file, head.encode()) is not None


def numbered(names: list[str]) -> list[int]:
    """The positions of columns such as e0 to e127, but not of a face's landmarks."""
    families = defaultdict(list)
    for position, name in enumerate(names):
        if found := re.fullmatch(r"(\D*?)[ _.\[]?\d+\]?", name):
            families[found[1].lower()].append(position)
    stem = max(families, key=lambda each: len(families[each]), default="")
    alone = stem == "x" and len(families["y"]) < 2
    wide = len(families[stem]) >= NARROWEST
    return families[stem] if wide and (alone or not re.fullmatch(_NOT_VECTORS, stem)) else []


def read_table(file: Path, options: Options) -> Dataset:
    if file.suffix.lower() == ".jsonl":
        return from_frame(tables.read_records(file), options, file)
    if file.suffix.lower() not in tables.PARQUET:
        return _read_text(file, options)
    with opened(file) as parquet:
        kept = [f.name for f in parquet.schema_arrow if not pa.types.is_struct(f.type)]
        return from_wide_frame(parquet.read(kept).to_pandas(), options, file)


def from_wide_frame(frame: pd.DataFrame, options: Options, source: object) -> Dataset:
    """A table with a column of vectors or with numbered columns."""
    column = tables.find_column(frame, VECTORS)
    if column is not None and frame[column].dtype.kind == "O":
        if frame[column].dtype == "str":  # as pandas reads such a column back from a CSV
            frame = frame.assign(**{column: list(_parse_vectors(frame[column].fillna(""), source))})
        return from_frame(frame, options, source)
    vectors = frame.iloc[:, numbered(list(map(str, frame.columns)))]
    return from_columns(vectors, frame.drop(columns=vectors.columns), options, source)


def _head(file: Path) -> str:
    """The whole lines at the start of a file."""
    data = read_span(file, 0, 1 << 18)
    text = tables.decode(data)
    return text if len(data) < 1 << 18 else text[: max(text.rfind("\n"), text.rfind("\r"))]


def _columns(file: Path, data: bytes) -> tuple[tables.Header, list[int], bool] | None:
    """The header, the positions of the vectors' columns, and whether the file names its columns."""
    decimal_commas = re.search(rb"\d,\d+[;\t]-?\d+,\d+[;\t]", data)
    wanted = (*tables.LABEL, *tables.PATH, *VECTORS)
    header = tables.find_header(file, data, wanted, ";\t" if decimal_commas else tables.DELIMITERS)
    if len(header.names) == 1:  # with spaces, as np.savetxt writes
        header = tables.find_header(file, data, wanted, " ")
    numbers = [name for name in header.names if re.fullmatch(_VALUE, name)]
    if len(numbers) >= NARROWEST and not _counts(numbers):  # the first row is data
        names = [f"_{i}" for i in range(len(header.names))]
        header = tables.Header(header.delimiter, header.body - 1, names)
        values = _unnamed_values(_first_rows(data, header))
        return (header, values, False) if values else None
    rows = _first_rows(data, header)
    column = tables.find_column(rows, VECTORS)
    if column is not None and rows[column].str.contains(_RUN + r"|[\d.],?\s+\.\.\.").any():
        return header, [header.names.index(column)], True
    values = numbered(header.names)
    flags = rows.iloc[:, values].isin(["0", "1", "-1"]).all(axis=None)
    return None if flags else (header, values, True)


def _counts(cells: list[str]) -> bool:
    """Whether these only number the rows or columns."""
    return any(cells == [str(first + i) for i in range(len(cells))] for first in (0, 1))


def _unnamed_values(rows: pd.DataFrame) -> list[int]:
    """The columns of fractions, beside which whole numbers are labels, or else all the numbers."""
    columns = [rows[name] for name in rows]
    numeric = [i for i, cells in enumerate(columns) if cells.str.fullmatch(_VALUE).mean() > 0.5]
    numbers = rows.iloc[:, numeric].apply(lambda cells: cells.str.replace(",", "."))
    fractional = np.compress((numbers.apply(pd.to_numeric, errors="coerce") % 1).any(), numeric)
    if len(fractional) >= NARROWEST:
        numeric = [i for i in numeric if fractional[0] <= i <= fractional[-1]]
    about_photos = len(fractional) < 2 * NARROWEST and any(map(tables.are_files, columns))
    return [] if about_photos else numeric


def _first_rows(data: bytes, header: tables.Header) -> pd.DataFrame:
    rows = csv.reader(
        data[: 1 << 18].decode(errors="ignore").splitlines(keepends=True),
        delimiter=header.delimiter,
        skipinitialspace=True,
    )
    width = len(header.names)
    cells = [[*map(str.strip, row), *[""] * width][:width] for row in rows]
    cells = [row for row in cells[header.body : header.body + 50] if any(row)]
    return pd.DataFrame(cells, columns=header.names, dtype="str")


def _read_text(file: Path, options: Options) -> Dataset:
    found = _columns(file, _head(file).encode())
    assert found, "`holds_vectors` looked at the same rows"
    header, values, named = found
    names, others = [header.names[i] for i in values], []

    def blocks() -> Iterator[np.ndarray]:
        numeric = values if len(values) > 1 else ()
        for chunk in tables.read_chunks(file, tables.read_text(file), header, numeric):
            others.append(chunk.drop(columns=names))
            if len(values) == 1:
                yield _parse_vectors(chunk[names[0]], file)
            else:
                yield np.column_stack([tables.as_numbers(chunk[name], file) for name in names])

    matrix, notes = joined(blocks(), np.float32), list[str]()
    rest = pd.concat(others)
    if not named:
        rest = _name_columns(rest, options.labels is not None, file, notes)
    if tables.find_column(rest, (*tables.LABEL, *tables.PATH, "id")) is None and not options.column:
        dataset = from_arrays(matrix, *labels_for(file, options, notes))
    else:
        dataset = from_columns(matrix, rest, options, file)
    dataset.table["label"] = one_spelling(dataset.table.label)
    dataset.notes = [
        f"{file.name} has {len(matrix):,} vectors of {matrix.shape[1]} values.",
        *notes,
    ]
    return dataset


def _name_columns(rest: pd.DataFrame, labelled: bool, file: Path, notes: list[str]) -> pd.DataFrame:
    """Of the columns that are no part of the vectors, one may be paths and one labels."""
    names = [n for n in rest if (rest[n] != "").any() and not _counts(rest[n].tolist())]
    paths = [name for name in names if tables.are_files(rest[name].head(50))][:1]
    labels = [] if labelled else [name for name in names if name not in paths]
    if len(labels) > 1:
        raise FaceGraphError(
            f"{file} has several columns beside its vectors: add a header with `label`"
        )
    named = rest[paths].set_axis(["path"] * len(paths), axis=1)
    for name in labels:
        notes.append(f"The labels are in its column {int(name[1:]) + 1}.")
        whole = rest[name].str.fullmatch(r"-?\d\.\d+e\+\d\d|-?\d+\.0+").all()  # saved as floats
        named["label"] = pd.to_numeric(rest[name]) if whole else rest[name]
    return named


def _parse_vectors(cells: pd.Series, file: object) -> np.ndarray:
    """Cells such as `[0.1, 0.2]` and `array([0.1 0.2])`. An empty one is an invalid vector."""
    if (cut := cells.str.contains("...", regex=False)).any():
        raise FaceGraphError(
            f"{file}, row {cut.idxmax()}: NumPy printed `...` in place of most of the vector:"
            " save it again with .tolist(), or as Parquet"
        )
    text = cells.str.replace(
        r"dtype=\w+|(?:np\.)?float\d+|array|tensor|[\[\](),;]", " ", regex=True
    )
    counts = text.str.count(r"\S+")
    if (odd := ~counts.isin([0, counts.max()])).any():
        raise FaceGraphError(f"{file}, row {odd.idxmax()}: the vector is shorter than the others")
    words = pc.list_flatten(pc.utf8_split_whitespace(pa.array(text[counts > 0].str.strip())))
    matrix = np.full((len(cells), counts.max()), np.nan, np.float32)
    try:
        matrix[counts > 0] = np.reshape(words.cast(pa.float32()), (-1, counts.max()))
    except (pa.ArrowInvalid, ValueError):
        raise FaceGraphError(f"the column {cells.name} of {file} must hold only numbers") from None
    return matrix
