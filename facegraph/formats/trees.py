"""A folder or a zip with one folder per identity."""

import os
import re
import stat
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import IO
from unicodedata import normalize

import pandas as pd
from PIL import Image

from facegraph import reasons
from facegraph.errors import FaceGraphError
from facegraph.formats.dataset import (
    MAX_BYTES,
    Dataset,
    check_expansion,
    check_size,
    ignore,
    make_table,
)
from facegraph.formats.tables import decode

IMAGE = r"\.(?i:jpe?g|jpe|jfif|mpo|png|webp|gif|bmp|p[bgpn]m|tiff?|avif|hei[cf]|jp2|jxl|dng|cr2)"
NOT_IMAGE = r"\.(?i:txt|json|xml|csv|tsv|md|html?|db|ini|np[yz]|pts|mat|log|xmp)"
SYSTEM = r"(?:^|/)(?:\.|(?:__MACOSX|__pycache__|@eaDir|\$RECYCLE\.BIN|System Volume Information)/)"
SPLITS = {"train", "training", "val", "valid", "validation", "dev", "test", "testing"}
EXPECTED = "expected one folder per person, such as Ada_Lovelace/1.jpg"
_SNIFFED = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF")


def _spellings(path: str) -> list[str]:
    """A path, then the other names that its file may be stored under."""
    names = [path, normalize("NFC", path), normalize("NFD", path)]  # macOS splits accents off
    if "\\x" in path:  # `_walk` spelt out bytes that are not UTF-8
        names.append(re.sub(r"\\x([89a-f][\da-f])", lambda m: chr(0xDC00 + int(m[1], 16)), path))
    return list(dict.fromkeys(names))


@dataclass(frozen=True)
class FolderImages:
    """Files under a folder."""

    source: Path

    def file(self, path: str) -> Path:
        files = [self.source / name for name in _spellings(path)]
        return next(filter(os.path.lexists, files), files[0]) if files[1:] else files[0]

    def exists(self, path: str) -> bool:
        return os.path.isfile(self.file(path))

    def open(self, path: str) -> IO[bytes]:
        status = (file := self.file(path)).stat()
        if not stat.S_ISREG(status.st_mode):
            raise FaceGraphError("it is not an ordinary file")
        check_size(status.st_size)
        return file.open("rb")

    def read(self, path: str) -> bytes:
        with self.open(path) as file:
            return file.read()


@dataclass(frozen=True)
class ZipImages:
    """Members of a zip, read in place."""

    source: Path

    def archive(self) -> tuple[zipfile.ZipFile, dict[str, zipfile.ZipInfo]]:
        status = self.source.stat()
        return _open_zip(self.source, status.st_mtime_ns, status.st_size, os.getpid())

    def member(self, path: str) -> zipfile.ZipInfo | None:
        return next(filter(None, map(self.archive()[1].get, _spellings(path))), None)

    def exists(self, path: str) -> bool:
        return self.member(path) is not None

    def open(self, path: str) -> IO[bytes]:
        if (member := self.member(path)) is None:
            raise FaceGraphError(f"it is not in {self.source.name}")
        check_size(member.file_size)
        if member.flag_bits & 1:
            raise FaceGraphError("it needs a password: unpack the zip first")
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            # Python unpacks the other kinds with no bound on memory, or not at all.
            raise FaceGraphError("it is not compressed with deflate: unpack the zip first")
        return self.archive()[0].open(member)

    def read(self, path: str) -> bytes:
        try:
            with self.open(path) as file:
                return file.read(MAX_BYTES)  # bounds the unpacking, whatever the zip claims
        except (zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise FaceGraphError(f"the zip is damaged here: {error}") from None


@lru_cache(maxsize=8)
def _open_zip(path: Path, *_: int) -> tuple[zipfile.ZipFile, dict[str, zipfile.ZipInfo]]:
    """One handle per version of the file and per process, since forks would share its position."""
    try:
        archive = zipfile.ZipFile(path)
    except (zipfile.BadZipFile, UnicodeError, NotImplementedError) as error:
        raise FaceGraphError(f"{path} is not a whole zip ({error}): copy it again") from None
    return archive, {_member_name(member): member for member in reversed(archive.infolist())}


def _member_name(member: zipfile.ZipInfo) -> str:
    name = member.filename
    if not (member.flag_bits & 0x800 or name.isascii()):  # macOS writes UTF-8 without the flag
        name = decode(name.encode("cp437", "replace"), legacy="cp437")
    return name.replace("\\", "/").removeprefix("./").lstrip("/")


def _walk(folder: str, prefix: str = "", above: tuple = ()) -> Iterator[tuple[str, str, str]]:
    """The path, reason and note of every file. Links are followed, but not in a circle."""
    try:
        status = os.stat(folder)
        if (here := (status.st_dev, status.st_ino)) in above:
            yield prefix[:-1], reasons.IGNORED, "it is a link to a folder above it"
            return
        entries = list(os.scandir(folder))
    except OSError as error:
        if not prefix:
            raise
        yield prefix, reasons.UNREADABLE, f"cannot list the folder: {error.strerror}"
        return
    for entry in entries:
        path = prefix + os.fsencode(entry.name).decode(errors="backslashreplace")
        if os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():
            yield from _walk(entry.path, path + "/", (*above, here))
        else:
            yield path, "", ""


def read_folder(root: Path) -> Dataset:
    images = FolderImages(root.absolute())
    files = pd.DataFrame(_walk(str(root)), columns=["path", "reason", "note"], dtype="str")
    table = _sort_out(files, images.open)
    return Dataset(_label(table, root, ""), images)


def read_zip(file: Path, within: str = "") -> Dataset:
    """The identities in a zip, or in its folder `within`."""
    images = ZipImages(file.absolute())
    archive, members = images.archive()
    names = [name for name in map(_member_name, archive.infolist()) if name[-1:] not in ("/", "")]
    prefix = within + "/" if within else ""
    files = pd.DataFrame({"path": names, "reason": "", "note": ""}, dtype="str")
    files = files[files.path.str.startswith(prefix)]
    ignore(files, files.path.duplicated(), "the zip has another file of this name")
    table = _sort_out(files, images.open)
    unpacked = 0
    for row, path in table.path[table.reason == ""].items():
        try:
            check_size(members[path].file_size)
            unpacked += members[path].file_size
        except FaceGraphError as error:
            table.loc[row, ["reason", "note"]] = [reasons.UNREADABLE, str(error)]
    check_expansion(file, unpacked)
    notes = []
    if not within and (wrapper := _wrapper(table.path[table.reason == ""])):
        prefix = wrapper + "/"  # zipping a folder puts it at the top
        notes = [f"The people are the folders in {prefix}, the only folder of {file.name}."]
    return Dataset(_label(table, file / prefix, prefix), images, notes=notes)


def _sort_out(files: pd.DataFrame, opener: Callable[[str], IO[bytes]]) -> pd.DataFrame:
    """The files in a fixed order, with a reason for each that is not an image."""
    table = files.sort_values("path", kind="stable", ignore_index=True)
    ignore(table, table.path.str.contains(SYSTEM), "it is a hidden or system file")
    other = (table.reason == "") & ~table.path.str.contains(IMAGE + "$")
    unknown = table.path[other & ~table.path.str.contains(NOT_IMAGE + "$")]
    images = [row for row, path in unknown.items() if _is_image(opener, path)]
    ignore(table, other & ~table.index.isin(images), "it is not an image")
    return table


def _is_image(opener: Callable[[str], IO[bytes]], path: str) -> bool:
    """Scrapers save images under names such as `4f2a` and `get.php?id=3`."""
    try:
        with opener(path) as file:
            Image.open(file, formats=_SNIFFED)
    except Exception:  # whatever the failure, nothing says that this is an image
        return False
    return True


def _top(paths: pd.Series) -> pd.Series:
    return paths.str.replace(r"(?s)/.*", "", regex=True).where(paths.str.contains("/"), "")


def _subfolders(paths: pd.Series) -> int:
    """How many folders lie below the top ones, if nearly all images are in those, or else 0."""
    nested = paths[paths.str.count("/") > 1]
    if len(nested) <= 0.9 * len(paths):
        return 0
    return nested.str.replace(r"/[^/]*$", "", regex=True).nunique()


def _wrapper(paths: pd.Series) -> str:
    tops = _top(paths).unique()
    return tops[0] if len(tops) == 1 and _subfolders(paths) > 1 else ""


def _label(files: pd.DataFrame, root: Path, prefix: str) -> pd.DataFrame:
    """Label each file by its top folder, and refuse a layout in which those are not people."""
    paths = files.path.str.removeprefix(prefix)
    hidden = _top(paths).add("/").str.contains(SYSTEM)
    labels = _top(paths).where(~hidden & files.path.str.startswith(prefix), "")
    photos = files.reason == ""
    if not photos.any():
        found = f"only other files, such as {files.path.iloc[0]!r}" if len(files) else "no files"
        raise FaceGraphError(f"{root} holds no images ({found}): {EXPECTED}")
    if (loose := photos & (labels == "")).sum() > photos.sum() / 2:
        raise FaceGraphError(
            f"{root} is a flat folder, with {loose.sum():,} images at its top: {EXPECTED}."
            " If it is one person's, give the folder above; or give a table of paths and labels"
        )
    filed = photos & ~loose
    tops, below = labels[filed].unique(), _subfolders(paths[filed])
    splits = any(top.lower() in SPLITS for top in tops)
    if below > 1 and (len(tops) == 1 or splits or (len(tops) <= 3 and below >= 10 * len(tops))):
        raise FaceGraphError(
            f"{root} looks one level too high, with images such as {paths[filed].iloc[0]!r}:"
            f" {EXPECTED}. Give {root / tops[0]}; or, if {tops[0]!r} is a person, a table of paths"
            " and labels"
        )
    ignore(files, loose, "it is not in a person's folder")
    return make_table(files.path, labels, files.reason, files.note)
