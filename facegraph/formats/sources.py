"""Which reader an input goes to."""

import os
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from facegraph.errors import FaceGraphError
from facegraph.formats import embeddings, lists, recordio, tables, trees
from facegraph.formats.dataset import Dataset, Images, StrPath, check_outside

LISTS = (*tables.SUFFIXES, ".txt", ".lst", ".list", "")
MATRICES = (".npy", ".bin", ".f32", ".raw", ".dat")


def open_dataset(
    source: Any,
    labels: Any = None,
    *,
    paths: Any = None,
    images: StrPath | Images | None = None,
    width: int | None = None,
) -> Dataset:
    """Open any supported input, reading no pixels and leaving embeddings on disk.

    `labels` and `paths` go with embeddings, as sequences or as files. `images` is the folder or
    zip that a list's or the embeddings' paths start from. `width` is that of a raw float32 file.
    """
    store = open_images(images) if isinstance(images, str | os.PathLike) else images
    if isinstance(source, str | os.PathLike):
        if source == "":  # an unset shell variable, which would mean the working folder
            raise FaceGraphError("the input's name is empty")
        dataset = _open_path(Path(source).expanduser(), labels, paths, store, width)
    else:
        dataset = _open_values(source, labels, paths, store)
    if store and dataset.embeddings is not None:
        dataset.images = lists.locate(dataset.table.path, [store])
    if (dataset.table.label == "").all():
        raise FaceGraphError("no image in the input has a label")
    return dataset


def open_images(source: StrPath) -> Images:
    """The images in a folder, a zip or a RecordIO file."""
    path = _inner_file(_existing(Path(source).expanduser()), "*.rec").absolute()
    if path.is_dir():
        return trees.FolderImages(path)
    if path.suffix.lower() not in (".zip", ".rec"):
        raise FaceGraphError(f"{source} is not a folder, a zip or a RecordIO file of images")
    return trees.ZipImages(path) if path.suffix.lower() == ".zip" else recordio.RecordImages(path)


def protect_input(
    out: Path, source: StrPath | None, images: Images | None, paths: pd.Series
) -> None:
    """Refuse to write into the input, or into a folder that holds images which it lists."""
    if source:
        check_outside(out, source)
    if isinstance(images, trees.FolderImages):
        root, real = images.source.resolve(), out.resolve()
        if real != root and real.is_relative_to(root):
            top = real.relative_to(root).parts[0]
            if paths.str.startswith(f"{top}/").any():
                check_outside(out, root / top)


def _existing(path: Path) -> Path:
    if not path.exists():
        raise FaceGraphError(f"{path} does not exist")
    return path


def _inner_file(path: Path, *patterns: str) -> Path:
    """The file that stands for a folder in one of the well-known layouts, or else the path."""
    for pattern in patterns:
        found = sorted(file for file in path.glob(pattern) if not file.name.startswith("."))
        if len(found) > 1:
            names = ", ".join(map(str, found[:6]))
            raise FaceGraphError(f"{path} holds several data sets: give one of {names}")
        if found:
            return found[0]
    return path


def _open_path(
    path: Path, labels: Any, paths: Any, images: Images | None, width: int | None
) -> Dataset:
    archive = next((p for p in path.parents if p.suffix.lower() == ".zip" and p.is_file()), None)
    if not archive:
        layouts = ("train.rec", "*.rec", "lmk.tsv", "features/*.bin", "embeddings/*.npz")
        path = _inner_file(_existing(path), *layouts)
    suffix = "/" if archive or path.is_dir() else path.suffix.lower()
    if suffix == ".npz":
        dataset = embeddings.read_npz(path, labels, paths)
        # `facegraph prepare` writes embeddings/NAME.EMBEDDER.npz and faces/NAME.zip.
        for crops in map(trees.ZipImages, sorted(path.resolve().parent.parent.glob("faces/*.zip"))):
            if path.name.startswith(f"{crops.source.stem}.") and crops.exists(
                dataset.table.path[0]
            ):
                dataset.images = crops
        return dataset
    if suffix in MATRICES:
        return embeddings.read_matrix(path, labels, paths, width)
    if suffix in tables.PARQUET and _has_vectors(path):
        return embeddings.from_frame(pd.read_parquet(path), labels, paths)
    if labels is not None or paths is not None or width:
        raise FaceGraphError(
            f"--labels, --paths and --width go with embeddings, and {path} has none: to label"
            " photos, give the table of paths and labels as the input, with --images FOLDER"
        )
    if suffix in (*LISTS, ".xlsx", ".xls", ".ods"):
        return lists.read_list(path, images)
    if images:
        raise FaceGraphError(f"--images goes with a list or with embeddings, not with {path}")
    if suffix in (".rec", ".idx"):
        return recordio.read_records(
            _existing(path.with_suffix(".rec")) if suffix == ".idx" else path
        )
    if archive:
        return trees.read_zip(archive, path.relative_to(archive).as_posix())
    if suffix in ("/", ".zip"):
        return trees.read_folder(path) if suffix == "/" else trees.read_zip(path)
    packed = suffix in (".tar", ".gz", ".tgz", ".bz2", ".xz", ".7z", ".rar")
    raise FaceGraphError(
        f"cannot read {path}: {'unpack it, and ' * packed}give a folder or zip of identities,"
        " a table or list, a .rec file, or embeddings (.npz, .npy, .bin)"
    )


def _has_vectors(file: Path) -> bool:
    try:
        nested = [field.name for field in pq.read_schema(file) if field.type.num_fields]
    except pa.ArrowException:
        return False
    return tables.find_column(pd.DataFrame(columns=nested), embeddings.VECTORS) is not None


def _open_values(source: Any, labels: Any, paths: Any, images: Images | None) -> Dataset:
    if (
        isinstance(source, dict)
        or not hasattr(source, "__len__")
        or getattr(source, "shape", None) == ()
    ):
        raise FaceGraphError(f"cannot clean a {type(source).__name__}: give a path or embeddings")
    if isinstance(source, pd.DataFrame):
        column = tables.find_column(source, embeddings.VECTORS)
        if column is not None and source[column].dtype.kind == "O":
            return embeddings.from_frame(source, labels, paths)
        if labels is None:
            return lists.from_frame(source, images)
    elif (
        isinstance(next(iter(source), None), str | os.PathLike) and getattr(source, "ndim", 1) == 1
    ):
        if labels is None:
            raise FaceGraphError("a sequence of paths needs labels, one per path")
        return lists.from_paths(source, embeddings.read_labels(labels, None)[0], images)
    return embeddings.from_arrays(source, labels, paths)
