"""The decisions table on disk."""

import json
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from facegraph.errors import FaceGraphError
from facegraph.formats import tables
from facegraph.formats.dataset import StrPath, check_version

VERSION = 1
COLUMNS = ["path", "label", "keep", "score", "reason", "new_label"]
BOX = ["x1", "y1", "x2", "y2"]
LANDMARKS = [f"l{axis}{point}" for point in range(1, 6) for axis in "xy"]
YES = ("true", "yes", "y", "t", "1", "1.0", "keep", "wahr", "vrai", "verdadero", "vero", "waar")
NO = ("false", "no", "n", "f", "0", "0.0", "remove", "falsch", "faux", "falso", "onwaar")


def write_parquet(table: pd.DataFrame, path: Path, about: dict[str, Any]) -> None:
    """Write a table, with the format's version and `about` in its metadata."""
    arrow = pa.Table.from_pandas(table, preserve_index=False)
    stamp = {b"facegraph": json.dumps({"version": VERSION, **about})}
    repeating = [name for name in arrow.column_names if name not in ("path", "score")]
    pq.write_table(arrow.replace_schema_metadata(stamp), path, use_dictionary=repeating)


def read_about(path: Path) -> dict[str, Any] | None:
    """What `write_parquet` recorded, or None for any other file."""
    try:
        about = json.loads((pq.read_schema(path).metadata or {})[b"facegraph"])
    except (OSError, KeyError, ValueError, pa.ArrowException):
        return None
    check_version(about["version"], VERSION, path)
    return about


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
        return pd.read_parquet(file)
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
