"""The forms of a cleaned set. Each is written into an empty folder."""

import io
import os
import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import ExifTags, Image

from facegraph.errors import FaceGraphError
from facegraph.formats import FolderImages, long_text
from facegraph.formats.containers.zip import ZipImages
from facegraph.formats.dataset import Images, as_text
from facegraph.formats.decisions import LANDMARKS, chunks
from facegraph.formats.names import IMAGE, image_suffix, safe_name
from facegraph.formats.parquet import write_parquet
from facegraph.formats.recordio import write_records
from facegraph.formats.tables import write_csv
from facegraph.formats.webdataset import write_webdataset
from facegraph.photos.align import SIDE, similarity
from facegraph.photos.crops import aligned_face
from facegraph.photos.load import checksum
from facegraph.progress import progress_bar
from facegraph.runs.stores import locate

SHARDED = {"webdataset": write_webdataset, "parquet": write_parquet}


def listing(rows: pd.DataFrame) -> pd.DataFrame:
    """What users see of the exported rows."""
    names = [name for name in ("path", "new_label", "class", "part", "file") if name in rows]
    return rows[names].rename(columns={"new_label": "label"})


def write(
    format: str, rows: pd.DataFrame, images: Images | None, folder: Path, progress: bool
) -> None:
    """Any form but a tree. A list and RecordIO get list.csv, to say what every image is."""
    table = listing(rows)
    if format in SHARDED and images is not None:
        SHARDED[format](folder, table, _each(partial(_read, images), rows, progress))
        return
    write_csv(table, folder / "list.csv")
    if format == "list" or images is None:
        _write_list(table, folder)
    else:
        write_records(folder, rows["class"], _each(partial(_crop, images), rows, progress))


def _each(make: Callable[[Any], bytes], rows: pd.DataFrame, progress: bool) -> Iterator[bytes]:
    with (
        ThreadPoolExecutor(os.cpu_count()) as pool,
        progress_bar(title="Exporting", show=progress, total=len(rows), unit="img") as bar,
    ):
        for part in chunks(rows):
            for start in range(0, len(part), 256):
                yield from pool.map(make, (some := part[start : start + 256]).itertuples())
                bar.update(len(some))


def _write_list(table: pd.DataFrame, folder: Path) -> None:
    """list.txt has the `path class` lines that trainers read."""
    with (folder / "list.txt").open("wb") as file:
        for part in long_text.parts(table):
            if len(broken := part.path[part.path.str.contains(r"[\r\n]")]):
                raise FaceGraphError(f"{broken.iloc[0]!r} has a line break: rename the file")
            lines = part.path + " " + as_text(part["class"]).array + "\n"
            file.write("".join(lines.tolist()).encode())


def _read(images: Images, row: Any) -> bytes:
    try:
        data = images.read(row.path)
        if (judged := getattr(row, "checksum", 0)) > 0 and judged != checksum(data):
            raise FaceGraphError("it is not the file that was judged")
    except (OSError, FaceGraphError) as error:
        raise FaceGraphError(
            f"cannot export {row.path!r} ({error}): if the input has changed, clean it again"
        ) from None
    return data


def _create(file: Path, make: Callable[[Path], object]) -> Path:
    """Make a file or folder under this name, or name~2 and so on if the file system has it."""
    for number in count(1):
        name = file if number == 1 else file.with_name(f"{file.stem}~{number}{file.suffix}")
        try:
            make(name)
        except FileExistsError:
            continue
        break
    return name


def _write_new(file: Path, data: bytes) -> None:
    with file.open("xb") as stream:
        stream.write(data)


def write_tree(
    rows: pd.DataFrame, images: Images, folder: Path, link: bool, progress: bool
) -> pd.Series:
    """Every image, byte for byte, under its part, its person and its own name. Returns those."""
    places = rows.reindex(columns=["part", "new_label"], fill_value="").drop_duplicates()
    homes = {}
    # Labels that are safe as they stand have the first claim to their names.
    for part, label in sorted(places.itertuples(False), key=lambda p: safe_name(p[1]) != p[1]):
        above = folder.joinpath(*map(safe_name, filter(None, part.split("/"))))
        above.mkdir(parents=True, exist_ok=True)
        homes[part, label] = _create(above / safe_name(label), Path.mkdir)
    files = []
    each = (row for part in chunks(rows) for row in part.itertuples())
    for row in progress_bar(each, title="Exporting", show=progress, total=len(rows), unit="img"):
        data = _read(images, row)
        store, path = locate(images, row.path)
        parts = path.split("/")  # it keeps the subfolders that it had within its old label
        below = parts[parts.index(row.label) + 1 :] if row.label in parts[:-1] else parts[-1:]
        if not isinstance(store, FolderImages | ZipImages) and not re.search(f"{IMAGE}$", path):
            below[-1] += image_suffix(data)  # a record or a row has no extension
        file = homes[getattr(row, "part", ""), row.new_label].joinpath(*map(safe_name, below))
        if len(below) > 1:
            file.parent.mkdir(parents=True, exist_ok=True)
        if link and isinstance(store, FolderImages):
            file = _create(file, partial(os.symlink, store.file(path)))
        else:
            file = _create(file, partial(_write_new, data=data))
        files.append(file.relative_to(folder).as_posix())
    return as_text(files)


def _is_crop(data: bytes) -> bool:
    """Whether this is a whole JPEG or PNG of 112 x 112 that needs no turning, by its header."""
    try:
        image = Image.open(io.BytesIO(data), formats=("JPEG", "PNG"))
        whole = data.rstrip(b"\0").endswith((b"\xff\xd9", b"IEND\xaeB`\x82"))
        return (
            whole
            and image.size == (SIDE, SIDE)
            and image.getexif().get(ExifTags.Base.Orientation, 1) == 1
        )
    except (OSError, Image.DecompressionBombError):
        return False


def _landmarks(row: Any) -> np.ndarray:
    return np.array([getattr(row, name, np.nan) for name in LANDMARKS], float).reshape(5, 2)


def face_of(images: Images, row: Any, data: bytes | None = None) -> np.ndarray:
    """A row's aligned face. The detector looks for it if the run never saw the photo."""
    data = _read(images, row) if data is None else data
    try:
        return aligned_face(data, _landmarks(row), find=getattr(row, "checksum", 0) <= 0)
    except FaceGraphError as error:
        raise FaceGraphError(f"cannot export {row.path!r}: {error}") from None


def _crop(images: Images, row: Any) -> bytes:
    """The aligned 112 x 112 face as a JPEG. A file that already is one stays as it is."""
    data, points = _read(images, row), _landmarks(row)
    unknown = np.isnan(points).any()
    if (unknown or abs(similarity(points) - np.eye(2, 3)).max() < 0.02) and _is_crop(data):
        return data
    Image.fromarray(face_of(images, row, data)).save(encoded := io.BytesIO(), "JPEG", quality=95)
    return encoded.getvalue()
