"""Who is in a data set, from a metadata table. Nothing here is ever inferred from a face."""

from pathlib import PurePosixPath
from zipfile import ZipFile

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from facegraph.errors import FaceGraphError
from facegraph.experiments import style
from facegraph.experiments.study import Study
from facegraph.formats.metadata import read_metadata
from facegraph.formats.tables import find_column

ATTRIBUTES = {  # and the names under which tables have them
    "gender": ("gender", "sex"),
    "ethnicity": ("ethnicity", "race"),
    "profession": ("profession", "occupation"),
    "nationality": ("nationality", "citizenship", "country", "countryname"),
    "religion": ("religion",),
    "birth": ("birth", "birthyear", "birthdate", "born", "dateofbirth"),
    "death": ("death", "deathyear", "deathdate", "died", "dateofdeath"),
}
YEARS = ("birth", "death")
SYNTHETIC = "SYNTHETIC: random values for people who do not exist"


def synthetic(seed: int, count: int = 600) -> pd.DataFrame:
    """A random table for made-up people, with the gaps that real ones have. None has a face."""
    rng = np.random.default_rng(seed)

    def draw(kind: str, letters: str) -> np.ndarray:
        shares = 1 / np.arange(1, len(letters) + 1)
        return rng.choice([f"{kind} {c}" for c in letters], count, p=shares / shares.sum())

    birth = rng.triangular(1880, 1975, 2000, count).astype(int)
    death = birth + rng.integers(50, 100, count)
    columns = {
        "gender": (rng.choice(["male", "female"], count, p=[0.6, 0.4]), 0.95),
        "ethnicity": (draw("group", "ABCDE"), 0.4),
        "profession": (draw("job", "ABCDEFGHIJ"), 0.85),
        "nationality": (draw("country", "ABCDEFGHIJKL"), 0.75),
        "religion": (draw("faith", "ABCD"), 0.25),
        "birth": (birth.astype(str), 0.8),
        "death": (np.where(death <= 2020, death.astype(str), ""), 0.9),
    }
    cells = {k: np.where(rng.random(count) < known, v, "") for k, (v, known) in columns.items()}
    return pd.DataFrame(cells, pd.Index([f"synthetic_{i:03}" for i in range(count)], name="label"))


def identities(study: Study, name: str) -> pd.Series:
    """The labels of a set of the data folder, which needs either embeddings or crops."""
    if study.has(name):
        return study.data.load(name, study.embedder)[0].label
    with ZipFile(study.data.root / "faces" / f"{name}.zip") as archive:
        paths = map(PurePosixPath, archive.namelist())
        return pd.Series([path.parts[0] for path in paths if len(path.parts) > 1])


def load(study: Study, metadata: str, people: str) -> tuple[pd.DataFrame, str]:
    """The attributes that the table has, a row for each identity, and a caption that names both.

    `metadata` is a path within the data folder, or an absolute one. The demo, and an empty
    `metadata`, get a synthetic table instead.
    """
    file = study.data.root / metadata
    if study.demo or not metadata:
        return synthetic(study.seed), SYNTHETIC
    if not file.is_file():
        raise FaceGraphError(f"{file} is missing: set metadata to a table, or empty for a toy one")
    table = read_metadata(file, identities(study, people))
    found = {
        column: name for name in ATTRIBUTES if (column := find_column(table, ATTRIBUTES[name]))
    }
    if not found:
        raise FaceGraphError(f"{file} has none of the columns {', '.join(ATTRIBUTES)}")
    table = table[list(found)].rename(columns=found)
    for name in table.columns.intersection(YEARS):
        table[name] = table[name].str.extract(r"(\d{4}|^-?\d+$)")[0].fillna("")
    return table, f"Identities of {people}, as described in {file.name}"


def coverage(table: pd.DataFrame, caption: str) -> pd.DataFrame:
    """For how many identities each attribute is known, those that the table lacks included."""
    known = (table != "").sum().reindex(list(ATTRIBUTES), fill_value=0)
    return pd.DataFrame(
        {
            "metadata": "synthetic" if caption == SYNTHETIC else "real",
            "attribute": known.index,
            "known": known.to_numpy(),
            "identities": len(table),
            "coverage (%)": 100 * known.to_numpy() / len(table),
            "source": "measured",
        }
    )


def _shares(ax: Axes, values: pd.Series, most: int = 7) -> None:
    shares = 100 * values.str.title().sort_values().value_counts(normalize=True)
    if len(shares) > most + 1:
        rest = pd.Series({f"{len(shares) - most} others": shares.iloc[most:].sum()})
        shares = pd.concat([shares.iloc[:most], rest])
    colours = [style.BLUE] * most + [style.GREY if values.nunique() > most + 1 else style.BLUE]
    bars = ax.barh([style.plain(name) for name in shares.index], shares, 0.7, color=colours)
    ax.bar_label(bars, fmt="%.1f%%", padding=2, size=7)
    ax.set(xlim=(0, 1.35 * shares.max()), ylim=(max(len(shares), 4) - 0.5, -0.6), xticks=[])
    ax.spines.bottom.set_visible(False)
    ax.tick_params(left=False)


def plot(table: pd.DataFrame, caption: str) -> Figure:
    """A panel for each attribute, with birth and death in one. Shares are of the known values."""
    known = {name: table[name][table[name] != ""] for name in table if (table[name] != "").any()}
    years = {name: known.pop(name).astype(int) for name in YEARS if name in known}
    panels = len(known) + bool(years)
    columns = 3 if panels > 4 else 2
    rows = -(-panels // columns)
    figure, axes = plt.subplots(rows, columns, figsize=(style.WIDTH, 2 * rows + 0.4), squeeze=False)
    for ax, (name, values) in zip(axes.flat, known.items(), strict=False):
        _shares(ax, values)
        ax.set_title(f"{name.capitalize()} ({len(values):,} known)")
    if years:
        ax, every = axes.flat[panels - 1], pd.concat(years)
        bins = np.arange(every.min() // 10 * 10, every.max() + 11, 10)
        for (name, values), line in zip(years.items(), ("-", "--"), strict=False):
            label = f"{name} ({len(values):,} known)"
            ax.hist(values, bins, histtype="step", lw=1.4, ls=line, label=label)
        ax.set(title=f"Decade of {' and '.join(years)}", ylabel="identities")
        ax.set_ylim(top=1.4 * ax.get_ylim()[1])
        ax.legend(loc="upper left", handlelength=1)
    for ax in axes.flat[panels:]:
        ax.set_axis_off()
    figure.suptitle(f"{style.plain(caption)} ({len(table):,} in all)")
    return figure


def composition(subsets: dict[str, pd.DataFrame], by: str) -> pd.DataFrame:
    """How many identities each subset has, in all and by the values of one attribute."""
    counts = {
        name: t[by].str.lower().replace("", "unknown").value_counts() for name, t in subsets.items()
    }
    table = pd.DataFrame(counts).fillna(0).astype(int).sort_index().T
    table.insert(0, "identities", table.sum(axis=1))
    return table.rename_axis(index="subset", columns=None).reset_index().assign(source="measured")
