"""Whether regenerated tables still agree with the committed ones."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from facegraph.errors import FaceGraphError
from facegraph.experiments import record

DEFAULT = 0.02  # of a column's largest measured value, unless its notebook states a tolerance


def differences(
    old: Path, new: Path, tolerance: Mapping[str, float | None], unstable: Sequence[int] = ()
) -> Iterator[str]:
    """Text and quoted figures must be equal; a measured number may move within its tolerance.

    In the `unstable` rows only text is compared.
    """
    if not (old.is_file() and new.is_file()):
        yield "is no longer written" if old.is_file() else "is not committed"
        return
    was, now = (pd.read_csv(path, dtype=str, keep_default_na=False) for path in (old, new))
    if list(was) != list(now) or len(was) != len(now):
        yield f"had {len(was)} rows of {list(was)} and has {len(now)} of {list(now)}"
        return
    measured = was.source == "measured"
    for column in was:
        a, b = (pd.to_numeric(table[column], errors="coerce").astype(float) for table in (was, now))
        limit = tolerance.get(column, DEFAULT * a[measured].abs().max())
        near = True if limit is None else (a - b).abs() <= limit + 1e-9
        near |= was.index.isin(unstable) & (a.notna() | b.notna())
        for row in was.index[(was[column] != now[column]) & ~(measured & near)]:
            yield f"line {row + 2}, {column}: {was[column][row]!r} became {now[column][row]!r}"


def check(run: Mapping[str, Any], out: Path, committed: Path) -> int:
    """Compare the tables of a run with those in `committed`, and return how many there are."""
    before = record.entries(committed)
    tables: dict[str, Any] = {}
    for name, entry in run["notebooks"].items():
        files = before.get(name, {}).get("files", {}) | entry["files"]
        tables |= {file: facts for file, facts in files.items() if file.endswith(".csv")}
    found = [
        f"{file} {difference}"
        for file, facts in tables.items()
        for difference in differences(
            committed / file, out / file, facts["tolerance"], facts.get("unstable", ())
        )
    ]
    if found:
        print(*found, sep="\n")
        raise FaceGraphError(f"tables have drifted from {committed}: if rightly, use --publish")
    return len(tables)
