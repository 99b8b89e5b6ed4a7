"""overrides.csv as a file: its cells, their stamps, and writing it safely.

A row that facegraph has written or carried over a rerun has a stamp:

    v2:<the photo's checksum>:<a CRC of the row>[:gone]

It ties the row to the photo's content, and shows that the row once matched the run, which tells a
deleted photo from a mistyped path. Editing or copying a row by hand breaks the CRC, and the row is
then read as one written by hand. Version 1 had no `not_same_as` and no `stamp`.
"""

import os
import re
import zlib
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from facegraph.errors import FaceGraphError
from facegraph.formats import tables
from facegraph.formats.dataset import StrPath, check_version
from facegraph.formats.decisions import YES, read_flags

FILE = "overrides.csv"
LOCK = ".overrides-lock"
VERSION = 2
FOLDER = "*"  # as a path: the whole folder
LABELS = ["label", "new_label", "not_same_as"]
COLUMNS = ["path", "label", "keep", "new_label", "not_same_as", "stamp"]
_STAMP = re.compile(r"v(\d+):(-?[0-9a-f]{1,16}):([0-9a-f]{8})(:gone)?")

Cells = dict[str, str]  # one row of the file
type Source = StrPath | pd.DataFrame | None


def name_of(source: Source) -> str:
    return "the overrides" if source is None or isinstance(source, pd.DataFrame) else str(source)


def read_cells(source: Source) -> pd.DataFrame:
    """The text of every row, by row number, with all of `COLUMNS` before the user's own."""
    if source is None:
        return pd.DataFrame(columns=COLUMNS, dtype="str")
    cells = tables.read_table(source, COLUMNS)
    for name in ("path", "keep"):
        tables.need_column(cells, [name], name_of(source))
    cells = cells.rename(columns={tables.find_column(cells, [name]): name for name in COLUMNS})
    cells = cells.assign(**{name: "" for name in COLUMNS if name not in cells})
    return cells[[*COLUMNS, *cells.columns.drop(COLUMNS)]].astype("str")


def parse(cells: pd.DataFrame, name: str) -> pd.DataFrame:
    """The cells with `keep` as a flag, and each stamp as `stamped`, `checksum` and `parked`."""
    pair = cells.not_same_as != ""
    if (odd := pair & ((cells.path != FOLDER) | (cells.keep + cells.new_label != ""))).any():
        raise FaceGraphError(
            f"{name}, row {odd.idxmax()}: with not_same_as, the path is {FOLDER}, and keep and"
            " new_label are empty"
        )
    if (broken := cells.new_label.isin(tables.ERRORS)).any():
        raise FaceGraphError(f"{name}, row {broken.idxmax()}: new_label is a spreadsheet's error")
    stamped, parked = np.zeros((2, len(cells)), bool)
    checksum = np.zeros(len(cells), np.int64)
    marked = np.flatnonzero(cells.stamp != "")
    for at, row in zip(marked, cells[COLUMNS].iloc[marked].to_dict("records"), strict=True):
        if version := re.match(r"v(\d+):", row["stamp"]):
            check_version(int(version[1]), VERSION, Path(name))
        if (found := _STAMP.fullmatch(row["stamp"])) and found[3] == _crc(row, found[2]):
            stamped[at], checksum[at], parked[at] = True, int(found[2], 16), bool(found[4])
    keep = read_flags(cells.keep.mask(pair, "false"), name)
    return cells[["path", *LABELS]].assign(
        keep=keep, stamped=stamped, checksum=checksum, parked=parked
    )


def _crc(row: Cells, content: str) -> str:
    """Spreadsheets respell `keep` and trim spaces, so neither counts as an edit."""
    keep = str(row["keep"].strip().lower() in YES)
    words = [content, keep, *(row[name].strip() for name in ("path", *LABELS))]
    return f"{zlib.crc32(chr(0).join(words).encode()):08x}"


def _stamped(path: str, label: str, keep: str, checksum: int = 0, **rest: str) -> Cells:
    row = {"path": path, "label": label, "keep": keep, "new_label": "", "not_same_as": "", **rest}
    return {**row, "stamp": f"v{VERSION}:{checksum:x}:{_crc(row, f'{checksum:x}')}"}


def photo_row(path: str, label: str, checksum: int, target: str, parked: bool = False) -> Cells:
    """This photo goes to the label `target`, or is left out if that is empty."""
    stays = target == label != ""
    row = _stamped(path, label, str(stays).lower(), checksum, new_label="" if stays else target)
    return {**row, "stamp": row["stamp"] + ":gone" * parked}


def folder_row(label: str, target: str) -> Cells:
    """This folder goes to the label `target`, or is dropped if that is empty."""
    return _stamped(FOLDER, label, str(target != "").lower(), new_label=target)


def pair_row(label: str, other: str) -> Cells:
    """These two folders are not the same person."""
    return _stamped(FOLDER, label, "", not_same_as=other)


def write_cells(rows: list[Cells], columns: list[str], file: Path) -> None:
    """Write the rows, with an apostrophe before text that a spreadsheet would run or rewrite."""
    cells = pd.DataFrame(rows, columns=columns, dtype="str").fillna("")
    for name, column in cells.items():
        risky = column.str.match(f"(?:{tables.FORMULA})")
        if name in ("path", *LABELS):
            risky |= column.str.match(tables.NUMERIC) & ~column.str.fullmatch(r"0|[1-9]\d{0,9}")
        cells[name] = column.mask(risky, "'" + column)
    with file.open("w", encoding="utf-8-sig", newline="") as stream:
        cells.to_csv(stream, index=False, lineterminator="\r\n")
        stream.flush()
        os.fsync(stream.fileno())


def turn(file: Path) -> AbstractContextManager[Any]:
    """Be the only one to read and rewrite the file. A killed process loses its turn."""
    from filelock import FileLock  # it imports asyncio, which most commands do without

    return FileLock(file.with_name(LOCK), timeout=60)
