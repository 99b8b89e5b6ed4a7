"""A run's folder: its files are replaced together, and only if they are ours."""

import secrets
import zlib
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from facegraph.arrays import write_npy
from facegraph.errors import FaceGraphError
from facegraph.files import atomic
from facegraph.formats.decisions import (
    COLUMNS,
    LANDMARKS,
    StoredTable,
    is_damaged,
    read_about,
    write_parquet,
)
from facegraph.formats.npy import read_npy
from facegraph.formats.tables import write_csv

FILES = DECISIONS, FOLDERS, PAIRS, CSV, REPORT = (
    "decisions.parquet",
    "folders.parquet",
    "pairs.parquet",
    "decisions.csv",
    "report.html",
)
CACHE = "cache"
EMBEDDINGS = "embeddings.{}.npy"  # with the run's stamp, so that it is never another run's


def checksum(file: Path) -> int:
    """CRC-32, which is enough to notice an edit."""
    value = 0
    with file.open("rb") as stream:
        while block := stream.read(1 << 20):
            value = zlib.crc32(block, value)
    return value


def _is_ours(file: Path) -> bool:
    if file.suffix == ".parquet":
        tables = (file.with_name(name) for name in (DECISIONS, FOLDERS))
        return bool(read_about(file) or (is_damaged(file) and any(map(read_about, tables))))
    if file.name == REPORT:
        return is_our_page(file)
    return _head_has(file, ",".join(COLUMNS)) or _is_ours(file.with_name(DECISIONS))


def is_our_page(file: Path) -> bool:
    return file.is_file() and _head_has(file, '<meta name="generator" content="facegraph')


def _head_has(file: Path, text: str) -> bool:
    with file.open("rb") as stream:
        return text.encode() in stream.read(400)


def check_free(run: Path) -> None:
    """Refuse a folder in which a result would replace somebody else's file."""
    if run.exists() and not run.is_dir():
        raise FaceGraphError(f"{run} is a file: the output must be a folder")
    for file in (run / name for name in FILES):
        if file.exists() and not (file.is_file() and _is_ours(file)):
            raise FaceGraphError(
                f"{file} was not written by facegraph: move it, or choose another output folder"
            )


def csv_was_edited(run: Path) -> bool:
    about = read_about(run / DECISIONS) or {}
    return (run / CSV).is_file() and checksum(run / CSV) != about.get("csv")


def write_run(
    run: Path,
    decisions: Callable[[], Iterable[pd.DataFrame]],
    tables: dict[str, pd.DataFrame],
    vectors: np.ndarray | None,
    about: dict[str, Any],
    report: str,
) -> Path | None:
    """Write every file under a temporary name, then rename them, decisions.parquet last.

    `decisions` gives that table a chunk at a time, and `tables` has the other Parquet files'.
    A decisions.csv that somebody edited is kept under another name, which is returned.
    """
    check_free(run)
    any_embeddings = EMBEDDINGS.format("[0-9a-f]" * 16)
    for name in (*FILES, any_embeddings):
        for leftover in run.glob(f".partial-*-{name}"):  # of a run that was killed
            leftover.unlink(missing_ok=True)
    stamp, edited = {"run": secrets.token_hex(8)}, None
    older = list(run.glob(any_embeddings))
    try:
        with ExitStack() as stack:
            partial = {name: stack.enter_context(atomic(run / name)) for name in FILES}
            details = [*LANDMARKS, "checksum"]
            brief = (part.drop(columns=details, errors="ignore") for part in decisions())
            write_csv(brief, partial[CSV])
            about = {**about, **stamp, "csv": checksum(partial[CSV])}
            write_parquet(decisions(), partial[DECISIONS], about)
            for name, table in tables.items():
                write_parquet(table, partial[name], stamp)
            if vectors is not None:
                file = stack.enter_context(atomic(run / EMBEDDINGS.format(stamp["run"])))
                with file.open("wb") as stream:
                    write_npy(stream, vectors)
            partial[REPORT].write_text(report, "utf-8", "replace", newline="\n")
            if csv_was_edited(run) and checksum(run / CSV) != about["csv"]:
                names = (run / f"decisions.edited-{number}.csv" for number in count(1))
                edited = (run / CSV).rename(next(name for name in names if not name.exists()))
    except OSError as error:
        raise FaceGraphError(
            f"cannot write the result in {run} ({error.strerror or error}): put that right and"
            " run the same command again"
        ) from None
    for file in older:
        with suppress(OSError):  # Windows keeps a file that is still mapped, until the next run
            file.unlink()
    return edited


def read_run(file: Path) -> tuple[StoredTable, dict[str, pd.DataFrame], np.ndarray | None]:
    """What `write_run` stored, from the name of its decisions.parquet."""
    decisions, tables = StoredTable(file), {}
    stamp = decisions.about["run"]
    for name in (FOLDERS, PAIRS) if decisions.about["version"] > 1 else (FOLDERS,):
        table = StoredTable(beside) if (beside := file.with_name(name)).exists() else None
        if table is None or table.about["run"] != stamp:
            raise FaceGraphError(
                f"{beside} is missing or from another run: run `facegraph clean` again"
            )
        tables[name] = table.read()
    vectors = file.with_name(EMBEDDINGS.format(stamp))
    return decisions, tables, read_npy(vectors) if vectors.exists() else None
