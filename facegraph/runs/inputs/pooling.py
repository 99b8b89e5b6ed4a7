"""Several data sets as one, in which no two inputs share a path or a label."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from facegraph.arrays import blocks, joined
from facegraph.formats import Dataset, long_text
from facegraph.formats.decisions import compact
from facegraph.runs.inputs.opening import Source, name_of
from facegraph.runs.inputs.vectors import checksums
from facegraph.runs.lookup import among
from facegraph.runs.run import Run
from facegraph.runs.stores import SeveralImages


def pool(sources: Sequence[Source], previous: Run | None = None) -> Dataset:
    """One embedded data set with a `source` column, whose paths start with that name.

    A label that several inputs use stays with the one that had it in the `previous` run, or
    else with the first. In the others it becomes `label (source)`.
    """
    if len(sources) == 1:
        return sources[0].dataset
    datasets = [source.dataset for source in sources]
    tables = [_table(source) for source in sources]
    _separate_labels(sources, tables, _owners(previous, [source.name for source in sources]))
    names = list(dict.fromkeys(name for table in tables for name in table))
    images = {source.name: source.dataset.images for source in sources}
    prints: list[Any] = [dataset.fingerprints for dataset in datasets]
    return Dataset(
        compact(pd.DataFrame({name: _column(tables, name) for name in names})),
        SeveralImages(images) if any(images.values()) else None,
        _stacked([dataset.embeddings for dataset in datasets]),  # type: ignore[misc]
        landmarks=_places(datasets, "landmarks", (5, 2)),
        boxes=_places(datasets, "boxes", (4,)),
        fingerprints=None if any(part is None for part in prints) else _stacked(prints),
        notes=[f"{source.name}: {note}" for source in sources for note in source.dataset.notes],
    )


def qualified(labels: Any, source: str) -> Any:
    return labels + f" ({source})"


def _table(source: Source) -> pd.DataFrame:
    table = source.dataset.table
    paths = (part.path for part in long_text.parts(table))
    table = table.assign(
        path=long_text.on_disk(f"{source.name}/" + path for path in paths).array,
        source=pd.Categorical.from_codes(np.zeros(len(table), np.int8), [source.name]),
    )
    if "checksum" not in table:
        table["checksum"] = checksums(source.dataset.embeddings)  # type: ignore[arg-type]
    return table


def _owners(run: Run | None, names: list[str]) -> pd.Series:
    """The input that each label of a run came from."""
    if run is None:
        return pd.Series([], pd.Index([], dtype="str"), "str")
    if "source" in run.folders:
        owners = run.folders.set_index("label").source
        return owners[owners.isin(names)]
    name = name_of(run.settings.get("source"))
    return pd.Series(name if name in names else names[0], pd.Index(run.folders.label))


def _separate_labels(
    sources: Sequence[Source], tables: list[pd.DataFrame], owners: pd.Series
) -> None:
    taken = pd.Index([], dtype="str")
    for source, table in zip(sources, tables, strict=True):
        given = table.label.cat.categories
        anothers = owners.index[owners != source.name]
        longer = qualified(given, source.name)
        was_longer = among(longer, owners.index[owners == source.name]) & ~among(longer, given)
        clash = (given != "") & (among(given, taken.append(anothers)) | was_longer)
        while (again := clash & among(longer, taken.append(given))).any():
            longer = longer.where(~again, qualified(longer, source.name))
        table["label"] = table.label.cat.rename_categories(given.where(~clash, longer))
        taken = taken.append(table.label.cat.categories)


def _column(tables: list[pd.DataFrame], name: str) -> pd.Series | pd.Categorical:
    """A column of every table, which is empty or zero where a table lacks it."""
    kind = next(table[name].dtype for table in tables if name in table)
    if isinstance(kind, pd.CategoricalDtype):
        blank = pd.CategoricalDtype(pd.Index([""], dtype="str"))
        return union_categoricals(
            [
                table[name].array
                if name in table
                else pd.Categorical.from_codes(np.zeros(len(table), np.int8), dtype=blank)
                for table in tables
            ]
        )
    nothing = {"i": 0, "u": 0, "b": False, "f": np.nan}.get(kind.kind, "")
    parts = [table.get(name, pd.Series(nothing, table.index, kind)) for table in tables]
    return pd.concat(parts, ignore_index=True)


def _places(datasets: list[Dataset], name: str, shape: tuple[int, ...]) -> np.ndarray | None:
    parts = [getattr(dataset, name) for dataset in datasets]
    if all(part is None for part in parts):
        return None
    return np.concatenate(
        [
            np.full((len(dataset.table), *shape), np.nan, np.float32) if part is None else part
            for dataset, part in zip(datasets, parts, strict=True)
        ]
    )


def _stacked(parts: list[np.ndarray]) -> np.ndarray:
    """The parts in one temporary file, since together they may not fit in memory."""
    dtype = np.result_type(*(part.dtype for part in parts))
    return joined((block for part in parts for block in blocks(part)), dtype)
