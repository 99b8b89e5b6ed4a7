"""What every input format is read into."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from facegraph import reasons
from facegraph.errors import FaceGraphError

MAX_BYTES = 256 << 20  # of one image file or record
MAX_EXPANSION = 100  # times its own size that an archive may unpack to, beyond MAX_BYTES
CHUNK = 1 << 18  # rows of text converted at a time

StrPath = str | os.PathLike[str]


class Unlabelled(FaceGraphError):
    """The input has photos, but nothing in it says who they show."""


class Images(Protocol):
    """Encoded images by path. Safe to share between threads and to send to another process."""

    def read(self, path: str) -> bytes:
        """The file's bytes. Raises OSError or FaceGraphError with the cause."""
        ...


@dataclass
class Dataset:
    """One row per input, with its image, its embedding or both.

    `table` has the text columns `path`, `label`, `reason` and `note`. `reason` is empty for a row
    that goes on to be judged, and otherwise says why not; `note` gives the detail. Where people
    are kept in splits or other groups it also has `part`, and a prepared set adds `faces`.
    """

    table: pd.DataFrame
    images: Images | None = None
    embeddings: np.ndarray | None = None  # (rows, d) as stored; may be a read-only memory map
    embedder: str | None = None  # where the embeddings came from, if the file says
    landmarks: np.ndarray | None = None  # (rows, 5, 2) x and y, NaN where the input gives none
    boxes: np.ndarray | None = None  # (rows, 4) x1, y1, x2, y2, NaN where the input gives none
    fingerprints: np.ndarray | None = None  # (rows, 256) tiny grey copies, if the file has them
    notes: list[str] = field(default_factory=list)  # how the input was understood


@dataclass(frozen=True)
class Options:
    """What the user said about an input. `open_dataset` describes each."""

    labels: Any = None
    paths: Any = None
    images: Any = None
    width: int | None = None
    pattern: str | None = None

    @property
    def column(self) -> str | None:
        """`labels` where it names a column rather than a file."""
        named = isinstance(self.labels, str) and not re.search(r"[./\\]", self.labels)
        return self.labels if named and not os.path.isfile(self.labels) else None


def as_text(values: Any, what: str = "labels") -> pd.Series:
    """Any sequence as Arrow-backed text: 3.0 is "3", and a missing value is empty."""
    if hasattr(values, "detach"):  # a tensor
        values = values.detach().cpu().numpy()
    if not isinstance(values, np.ndarray | pd.Series | pd.DataFrame | pa.Array | pa.ChunkedArray):
        values = pd.Series(values if hasattr(values, "__len__") else list(values))
    if len(shape := getattr(values, "shape", (0,))) != 1:
        if shape[1:] != (1,):
            raise FaceGraphError(f"{what} have the shape {shape}: give one value per image")
        values = np.asarray(values)[:, 0]
    if isinstance(values, pd.Series) and values.dtype == object:
        values = values.to_numpy()
    if isinstance(values, np.ndarray):
        parts = (values[start : start + CHUNK] for start in range(0, len(values), CHUNK))
        column = pa.chunked_array([_text_array(part, what) for part in parts], pa.large_string())
    else:
        column = _text_array(values, what)
    return pd.Series(pd.array(column, dtype="str"))


def _text_array(values: Any, what: str) -> pa.Array:
    try:
        if isinstance(values, np.ndarray | pd.Series):
            if values.dtype == object:  # may mix text, numbers, paths and tensors
                values = [_plain(value) for value in values]
            values = pa.array(values, from_pandas=True)
        if pa.types.is_floating(values.type):
            whole = pc.and_(pc.equal(pc.floor(values), values), pc.less(pc.abs(values), 2.0**62))
            if pc.all(whole).as_py():
                values = values.cast(pa.int64())
        return values.cast(pa.large_string()).fill_null("")
    except (pa.ArrowException, UnicodeError):
        raise FaceGraphError(f"{what} must be text or numbers") from None


def _plain(value: Any) -> str | bytes | None:
    value = value.item() if hasattr(value, "item") else value
    if isinstance(value, str | bytes):
        return value
    if pd.isna(value) is True:
        return None
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def make_table(paths: Any, labels: Any, reason: Any = None, note: Any = None) -> pd.DataFrame:
    """A `Dataset.table`. A row that has no label is ignored."""
    table = pd.DataFrame({"path": as_text(paths, "paths"), "label": as_text(labels)})
    some = pa.repeat(pa.scalar("", pa.large_string()), min(len(table), CHUNK))
    blank = pa.chunked_array([some] * (len(table) // CHUNK + 1))[: len(table)]  # takes no memory
    table["reason"] = as_text(blank if reason is None else reason)
    table["note"] = as_text(blank if note is None else note)
    ignore(table, table.label == "", "it has no label")
    return table


def ignore(table: pd.DataFrame, rows: pd.Series, note: str) -> None:
    """Leave these rows out, unless they already have a reason."""
    if (rows := rows & (table.reason == "")).any():
        table.loc[rows, ["reason", "note"]] = [reasons.IGNORED, note]


def set_parts(table: pd.DataFrame, parts: pd.Series) -> None:
    """Record the groups above people, if the rows in use lie in more than one."""
    if parts[table.reason == ""].nunique() > 1:
        table["part"] = parts


def check_counts(**counts: int) -> None:
    """Refuse inputs of different lengths, rather than trim them."""
    if len(set(counts.values())) > 1:
        found = ", ".join(f"{count:,} {what}" for what, count in counts.items())
        raise FaceGraphError(f"the input has {found}: each image needs one of each")


def check_expansion(archive: Path, unpacked: int) -> None:
    """Refuse an archive that unpacks to far more than real data does."""
    if unpacked > MAX_BYTES + MAX_EXPANSION * archive.stat().st_size:
        raise FaceGraphError(
            f"{archive} unpacks to {unpacked >> 20:,} MiB, over the limit of {MAX_EXPANSION} times"
            " its size: unpack it yourself if you trust it"
        )


def check_size(size: int) -> None:
    """Refuse one oversized file or record before reading it."""
    if size > MAX_BYTES:
        raise FaceGraphError(f"the file is over the limit of {MAX_BYTES >> 20} MiB")


def check_version(found: int, known: int, file: Path) -> None:
    """Refuse a file that a later release wrote."""
    if found > known:
        raise FaceGraphError(
            f"{file} is in format version {found}, and this facegraph reads up to {known}:"
            " upgrade it"
        )


def is_inside(path: StrPath, folder: StrPath) -> bool:
    """Whether `path` is `folder` or lies in it, through any links and in any spelling."""
    real = Path(os.path.realpath(path))
    if not os.path.exists(folder):
        return False
    if os.stat(folder).st_ino < 2 or Path(folder).samefile(Path(folder).resolve().parent):
        return real.is_relative_to(os.path.realpath(folder))  # a drive that does not number files
    return any(above.exists() and above.samefile(folder) for above in (real, *real.parents))


def check_outside(out: StrPath, source: StrPath) -> None:
    """Refuse to write into the input."""
    if is_inside(out, source):
        raise FaceGraphError(
            f"the output {out} is inside the input {source}, which is never changed:"
            " choose a folder outside it"
        )
