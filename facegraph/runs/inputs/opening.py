"""Opening one input or several: any format, an (embeddings, labels) pair or a finished run."""

import os
import re
from collections import Counter
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, TypedDict, TypeGuard, Unpack

import numpy as np
import pandas as pd
import pyarrow as pa

from facegraph import reasons
from facegraph.errors import FaceGraphError
from facegraph.formats import Dataset, open_dataset
from facegraph.formats.dataset import Images, StrPath, check_outside
from facegraph.formats.decisions import BOX, LANDMARKS, compact, read_about
from facegraph.formats.long_text import on_disk
from facegraph.formats.names import IMAGE
from facegraph.runs import folder as run_folder
from facegraph.runs import stores
from facegraph.runs.inputs.vectors import vectors_of
from facegraph.runs.keywords import check_keywords
from facegraph.runs.reviewed import reviewed
from facegraph.runs.run import Run


class Reading(TypedDict, total=False):
    """What an input may need besides its labels."""

    paths: Any  # one per embedding, as a sequence or a file
    images: StrPath | Images | None  # the folder or zip that the paths start from
    width: int | None  # of the embeddings in a raw float32 file
    pattern: str | None  # where a path holds the label


class Input:
    """An input with its own options, such as `Input("x.npy", "labels.txt", images="photos/")`."""

    def __init__(self, source: Any, labels: Any = None, **reading: Unpack[Reading]) -> None:
        check_keywords(reading, Reading)
        if labels is None and _is_pair(source):
            source, labels = source
        given = {"labels": labels, **reading}
        self.source = source
        self.options: dict[str, Any] = {k: v for k, v in given.items() if v is not None}


@dataclass
class Source:
    """An opened input."""

    name: str
    dataset: Dataset
    given: Input
    run: Run | None = None  # if it is a finished run

    @property
    def origin(self) -> str | None:
        return _absolute(self.run.run if self.run else self.given.source)

    def origins(self) -> list[str]:
        """Its file or folder, and those behind a finished run."""
        behind = stores.origins(self.run.settings) if self.run else []
        return [*filter(None, [self.origin]), *behind]

    def options(self) -> dict[str, Any]:
        """Those of its options that a run can record."""
        given = self.given.options
        files = {name: _absolute(value) for name, value in given.items()}
        words = {name: value for name, value in given.items() if isinstance(value, str | int)}
        return words | {name: file for name, file in files.items() if file and os.path.exists(file)}


def protect_all(sources: list[Source], out: Path, files: tuple[str, ...]) -> None:
    """Refuse an output folder that lies in an input, or whose `files` are part of one."""
    for source in sources:
        stores.protect(out, source.origins(), source.dataset.images, source.dataset.table.path)
        parts = (source.given.source, *map(source.given.options.get, ("labels", "paths")))
        for part, name in product(filter(_is_path, parts), files):
            check_outside(out / name, Path(part).expanduser())


def _is_path(value: Any) -> TypeGuard[StrPath]:
    return isinstance(value, str | os.PathLike)


def _absolute(value: Any) -> str | None:
    return str(Path(value).expanduser().absolute()) if _is_path(value) else None


def _is_input(value: Any) -> bool:
    if _is_path(value):
        return not re.search(f"{IMAGE}$", os.fspath(value))
    return isinstance(value, Input | Run | pd.DataFrame) or _is_pair(value)


def _is_pair(value: Any) -> bool:
    return (
        isinstance(value, tuple)
        and len(value) == 2
        and all(hasattr(part, "__len__") or _is_path(part) for part in value)
        and not all(map(_is_input, value))
    )


def open_sources(source: Any, labels: Any = None, **reading: Unpack[Reading]) -> list[Source]:
    """Open one input, a list of them, or a dict of them by name."""
    whole = source if isinstance(source, Input) else Input(source, labels, **reading)
    given = list(source.values()) if isinstance(source, dict) else source
    if not (isinstance(given, list | tuple) and given and all(map(_is_input, given))) or (
        labels is not None and not isinstance(source, dict)
    ):
        return [_open(name_of(whole.source) or "1", whole)]
    if whole.options and len(given) > 1:
        raise FaceGraphError(
            f"{min(whole.options)} belongs to one input: give that one as facegraph.Input(source,"
            f" {min(whole.options)}=...)"
        )
    inputs = [one if isinstance(one, Input) else Input(one, **whole.options) for one in given]
    names = _distinct([*map(str, source)] if isinstance(source, dict) else _names(inputs))
    return [_open(name, one) for name, one in zip(names, inputs, strict=True)]


def name_of(source: Any) -> str:
    """An input's file or folder name, or nothing for one in memory."""
    place = source.run if isinstance(source, Run) else source
    return Path(os.path.abspath(place)).name if _is_path(place) else ""


def _names(inputs: list[Input]) -> list[str]:
    """Where inputs share a name, each gets that of the folder above as well."""
    names = [name_of(one.source) or str(number) for number, one in enumerate(inputs, 1)]
    times = Counter(names)
    return [
        f"{Path(os.path.abspath(one.source)).parent.name}-{name}"
        if times[name] > 1 and _is_path(one.source)
        else name
        for name, one in zip(names, inputs, strict=True)
    ]


def _distinct(names: list[str]) -> list[str]:
    taken: list[str] = []
    for name in (name.replace("/", "_") for name in names):
        while name in taken:
            name += f"-{len(taken) + 1}"
        taken.append(name)
    return taken


def _is_run(source: Any) -> bool:
    """A result, a run's folder or its decisions.parquet, even if one of the tables is damaged."""
    if not _is_path(source):
        return isinstance(source, Run)
    path = Path(source).expanduser()
    folder = path.parent if path.name == run_folder.DECISIONS else path
    return any(read_about(folder / name) for name in (run_folder.DECISIONS, run_folder.FOLDERS))


def _open(name: str, given: Input) -> Source:
    source = given.source
    if not _is_run(source):
        return Source(name, slimmed(open_dataset(source, **given.options)), given)
    if unused := given.options.keys() - {"images"}:
        raise FaceGraphError(f"{name} is a finished run, which takes no --{min(unused)}")
    run, labels, _ = reviewed(source, images=given.options.get("images"))
    return Source(name, cleaned_set(run, labels), given, run)


def slimmed(dataset: Dataset) -> Dataset:
    """The data set, whose table now takes a few bytes a row if it has its embeddings."""
    if dataset.embeddings is not None:
        dataset.table["path"] = on_disk([dataset.table.path]).array
        for name in ("reason", "note", "part", "label"):
            pa.default_memory_pool().release_unused()
            dataset.table = compact(dataset.table, [name])
        pa.default_memory_pool().release_unused()
    return dataset


def cleaned_set(run: Run, labels: pd.Series) -> Dataset:
    """A run's rows under these labels. The rows that have none are ignored."""
    table = run.read(["path", "part", "faces", "checksum", *BOX, *LANDMARKS])
    out = (labels == "").to_numpy().view(np.int8)
    table.insert(1, "label", labels)
    table.insert(2, "reason", pd.Categorical.from_codes(out, ["", reasons.IGNORED]))
    table.insert(3, "note", pd.Categorical.from_codes(out, ["", "its earlier run left it out"]))
    dataset = Dataset(
        table.drop(columns=[*BOX, *LANDMARKS], errors="ignore"),
        run.images,
        vectors_of(run),
        run.settings.get("embedder"),
        landmarks=table[LANDMARKS].to_numpy().reshape(-1, 5, 2) if "lx1" in table else None,
        boxes=table[BOX].to_numpy() if "x1" in table else None,
    )
    return slimmed(dataset)
