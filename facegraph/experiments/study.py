"""What a notebook starts from: its settings, its data, a cache, and a place for its results."""

import hashlib
import json
import os
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from io import BytesIO
from pathlib import Path
from typing import Any, TypeVar
from zipfile import ZipFile

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from IPython import display
from matplotlib.figure import Figure
from matplotlib.image import AxesImage, BboxImage, FigureImage
from PIL import Image

from facegraph.core.simulate import SCENARIOS, Case, Noise, Pool, simulate
from facegraph.errors import FaceGraphError
from facegraph.experiments import orl, parameters, record, style
from facegraph.experiments.data import DataFolder
from facegraph.files import atomic

T = TypeVar("T")
NOTICES = {
    "demo": "**Demo profile.** The run starts from committed SFace embeddings of the ORL faces "
    "(AT&T Laboratories Cambridge) and of degraded copies, and computes all the rest at a toy "
    "size. It shows how things work; its numbers are not evidence.",
    "full": "**Full profile.** Measured on the data folder, which is far smaller than the paper's.",
}


class Study:
    """One run of one notebook: `study = Study("4_cleansing", globals())`.

    Both profiles read a data folder. The demo's ships in the package and has the sets `orl` and
    `junk`; a full one is laid out as docs/reproduce.md says.
    """

    def __init__(self, name: str, namespace: Mapping[str, Any], float32: bool = False) -> None:
        if float32:  # and not bfloat16 where the CPU has it, so that every machine agrees
            os.environ["FACEGRAPH_FLOAT32"] = "1"
        self.name = name
        self.settings = settings = parameters.COMMON | parameters.read(namespace)
        self.profile: str = settings["profile"]
        self.seed: int = settings["seed"]
        self.device: str = settings["device"]
        self.embedder: str = settings.get("embedder", "sface")
        self.demo = self.profile == "demo"
        self.dataset = self.pick("dataset", demo="orl", full="celeba")  # what experiments run on
        self.data = DataFolder(record.data_root(self.profile, settings["data"]))
        self.out = Path(settings["out"] or f"out/{self.profile}").expanduser().resolve()
        home = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "facegraph" / "experiments"
        self.cache_root = Path(settings["cache"] or home).expanduser().resolve()
        self.files: dict[str, dict[str, Any]] = {}
        style.use()

    def pick(self, name: str, *, demo: T, full: T) -> T:
        """The parameter `name`, or the profile's value if the cell leaves it None or lacks it."""
        usual, given = demo if self.demo else full, self.settings.get(name)
        self.settings[name] = usual if given is None else parameters.checked(name, given, usual)
        return self.settings[name]

    def _repr_markdown_(self) -> str:
        shown = ", ".join(f"`{k} = {v!r}`" for k, v in self.public_settings().items())
        return f"{NOTICES[self.profile]}\n\nSettings in effect: {shown}"

    def __repr__(self) -> str:
        return f"Study({self.name!r}, profile={self.profile!r})"

    def public_settings(self) -> dict[str, Any]:
        """The settings, with paths cut to their last part so that results can be published."""
        return {
            name: f".../{Path(value).name}" if os.path.isabs(str(value)) else value
            for name, value in self.settings.items()
            if name not in ("out", "cache")
        }

    # Data

    def has(self, name: str) -> bool:
        """Whether the data folder holds this set's embeddings."""
        return (self.data.root / "embeddings" / f"{name}.{self.embedder}.npz").is_file()

    def sets(self) -> list[str]:
        """The sets of people whose embeddings the data folder holds."""
        files = (self.data.root / "embeddings").glob(f"*.{self.embedder}.npz")
        return sorted({file.name.split(".")[0] for file in files} - {"junk"})

    def pool(
        self, split: str | None, sets: Sequence[str] | None = None, junk: bool = True
    ) -> tuple[Pool, pd.DataFrame]:
        """The "train" or "test" people of `sets`, and their table (set, path, label)."""
        extra = ["junk"] if junk and self.has("junk") else []
        return self.data.pool([*(sets or [self.dataset]), *extra], self.embedder, split)

    def case(self, scenario: str = "paper", dataset: str = "") -> tuple[Case, pd.DataFrame]:
        """A noisy set of test people, and its table (set, path, label, person), row for row.

        It is the data folder's fixed case where there is one, and otherwise simulated.
        """
        name = dataset or self.dataset
        if (self.data.root / "cases" / f"{name}.{scenario}.csv").is_file():
            return self.data.case(f"{name}.{scenario}", self.embedder)
        if scenario not in SCENARIOS:
            raise FaceGraphError(f"no scenario {scenario!r}: use {', '.join(SCENARIOS)}")
        return self.simulated(SCENARIOS[scenario], *self.pool("test", [name]))

    def simulated(
        self, noise: Noise, pool: Pool, table: pd.DataFrame, folders: int | None = None
    ) -> tuple[Case, pd.DataFrame]:
        """Like `case`, for any noise over any pool and its table."""
        case = simulate(pool, noise, seed=self.seed, folders=folders)
        names = dict(zip(pool.person, table.label, strict=True))
        labels = [names[p] if p >= 0 else f"garbage{f}" for f, p in enumerate(case.owner)]
        table = table.iloc[case.rows].reset_index(drop=True)
        person = table.label.where(case.person >= 0, "")
        return case, table.assign(label=np.array(labels)[case.label], person=person)

    def faces(self, table: pd.DataFrame) -> np.ndarray:
        """The aligned crops of a table's rows (columns set and path): (n, 112, 112, 3) uint8."""
        faces = np.empty((len(table), 112, 112, 3), np.uint8)
        for name, rows in table.groupby("set").indices.items():
            paths = table.path.iloc[rows]
            if self.demo:
                faces[rows] = [orl.face(path) for path in paths]
                continue
            with ZipFile(self.data.root / "faces" / f"{name}.zip") as archive:
                for row, path in zip(rows, paths, strict=True):
                    faces[row] = np.asarray(Image.open(archive.open(path)).convert("RGB"))
        return faces

    # Cache

    @cached_property
    def _data_key(self) -> dict[str, str]:
        return record.checksums(self.data.root, ["embeddings/*.npz", "same_people.csv"])

    def cache(self, name: str, **settings: Any) -> Path:
        """A folder for checkpoints that belongs to these settings, this seed and this data."""
        key = {"seed": self.seed, "embedder": self.embedder, "dataset": self.dataset} | settings
        text = json.dumps(key | {"data": self._data_key}, sort_keys=True, default=repr, indent=1)
        folder = self.cache_root / f"{name}-{hashlib.sha256(text.encode()).hexdigest()[:16]}"
        with atomic(folder / "settings.json") as file:
            file.write_text(text, "utf-8")
        return folder

    def cached(
        self, name: str, compute: Callable[[], pd.DataFrame], **settings: Any
    ) -> pd.DataFrame:
        """`compute()`, or the table that it gave before under the same settings."""
        path = self.cache(name, **settings) / "table.parquet"
        if not path.is_file():
            with atomic(path) as file:
                compute().to_parquet(file)
        return pd.read_parquet(path)

    # Results

    def figure(self, figure: Figure, name: str = "") -> None:
        """Show a small copy of the figure and, given a name, save it as PNG and PDF.

        A figure with any raster image in it is taken to show faces, so draw heat maps with
        `pcolormesh`. Only the demo's own faces may be published.
        """
        faces = bool(figure.findobj(lambda a: isinstance(a, AxesImage | BboxImage | FigureImage)))
        figure.savefig(drawn := BytesIO(), format="png", dpi=200, bbox_inches="tight")
        picture = Image.open(drawn).convert("RGB")
        if name:
            with atomic(self.out / f"{name}.png") as file:
                picture.save(file)
            with atomic(self.out / f"{name}.pdf") as file:
                figure.savefig(file, dpi=150, bbox_inches="tight", metadata={"CreationDate": None})
            self._wrote(name, ["png", "pdf"], faces=faces)
        plt.close(figure)
        width = picture.width * 5 // 8
        picture.thumbnail((width, picture.height), Image.Resampling.LANCZOS)
        if faces:
            picture.save(small := BytesIO(), "jpeg", quality=70, optimize=True)
        else:
            picture.quantize(256, Image.Quantize.FASTOCTREE).save(small := BytesIO(), "png")
        display.display(display.Image(small.getvalue()))

    def table(
        self,
        table: pd.DataFrame,
        name: str,
        *,
        tolerance: Mapping[str, float | None] | None = None,
        unstable: Sequence[bool] = (),
        decimals: int = 2,
        missing: str = "",
    ) -> None:
        """Show the table and save it, without its index, as CSV and Markdown.

        `tolerance` gives, by column, how far a measured value may drift between machines, in the
        column's own units; None exempts a column, such as one of times. See drift.py for the
        default. `unstable` marks rows whose numbers are not compared, such as the rates of a toy
        model that keeps three images. `missing` is shown for empty cells, but not in the CSV.
        """
        if "source" not in table or not table.source.isin(["paper", "measured"]).all():
            raise FaceGraphError(f"{name} needs a source column, each row 'paper' or 'measured'")
        table = table.round(decimals)
        shown = table.astype(object).map(_cell, decimals=decimals, missing=missing)
        numeric = [pd.api.types.is_numeric_dtype(kind) for kind in table.dtypes]
        sides = ["right" if number else "left" for number in numeric]
        text = shown.to_markdown(index=False, disable_numparse=True, colalign=sides)
        with atomic(self.out / f"{name}.csv") as file:
            table.to_csv(file, index=False, lineterminator="\n")
        with atomic(self.out / f"{name}.md") as file:
            file.write_text(text + "\n", "utf-8")
        self._wrote(
            name,
            ["csv", "md"],
            tolerance=dict(tolerance or {}),
            unstable=np.flatnonzero(unstable).tolist(),
        )
        display.display(display.Markdown(text))

    def finish(self) -> None:
        """Note the settings for the run's record, and print the versions in use."""
        self._wrote("", [])
        print(", ".join(f"{name} {version}" for name, version in record.versions().items()))

    def _wrote(self, name: str, kinds: list[str], **facts: Any) -> None:
        self.files |= {f"{name}.{kind}": facts for kind in kinds}
        notes = {"settings": self.public_settings(), "files": self.files}
        record.write(record.notes_path(self.out, self.name), notes)


def _cell(value: Any, decimals: int, missing: str) -> str:
    if pd.isna(value):
        return missing
    if isinstance(value, float):
        return f"{value:,.{decimals}f}"
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:,}"
    return "".join(f"\\{c}" if c in "\\|<*[`" else c for c in str(value))
