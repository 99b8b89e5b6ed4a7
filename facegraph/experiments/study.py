"""What a notebook starts from: its settings, its data, a cache, and a place for its results."""

import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from IPython import display
from matplotlib.figure import Figure
from matplotlib.image import AxesImage, BboxImage, FigureImage
from PIL import Image

from facegraph.core.device import fast_dtype, pick_device
from facegraph.core.simulate import SCENARIOS, Case, Noise, Pool, simulate
from facegraph.embedder_names import SFACE, canonical
from facegraph.errors import FaceGraphError
from facegraph.experiments import orl
from facegraph.experiments.data import DataFolder, data_root
from facegraph.experiments.runner import parameters, record
from facegraph.files import atomic

PUBLISHED = record.HOME / "figures" / "full"
LIVE = "**Live: the demo.**"
NOTICES = {
    "demo": "**Demo profile.** Live results come from the ORL faces (AT&T Laboratories Cambridge) "
    "at a toy size: they show how things work, and are no evidence. The published results under "
    "them come from the same cells on real data sets.",
    "full": "**Full profile.** Measured on the data folder, which is far smaller than the paper's.",
    "own": "**Your own photos.** They stay on this machine, and are never changed.",
}


class Study:
    """One run of one notebook: `study = Study("4_cleansing", globals())`.

    Both profiles read a data folder. The demo's ships in the package and has the sets `orl` and
    `junk`; a full one is laid out as docs/reproduce.md says. Everything is computed in float32,
    so that machines agree, unless the full profile is allowed to be `fast`.
    """

    def __init__(self, name: str, namespace: Mapping[str, Any], fast: bool = False) -> None:
        self.name = name
        self.settings = settings = parameters.read(name, namespace)
        self.profile: str = settings["profile"]
        self.seed: int = settings["seed"]
        self.device: str = settings["device"]
        self.embedder: str = canonical(settings.get("embedder", SFACE))
        self.demo = self.profile == "demo"
        self.dataset = self.pick("dataset", demo="orl", full="celeba")  # what experiments run on
        self.data = DataFolder(data_root(self.profile, self.locate(settings["data"])))
        out = settings["out"] or self._project() / "out" / self.profile
        self.out = Path(out).expanduser().resolve()
        home = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "facegraph" / "experiments"
        self.cache_root = Path(settings["cache"] or home).expanduser().resolve()
        self.files: dict[str, dict[str, Any]] = {}
        if self.demo or not fast:
            os.environ["FACEGRAPH_FLOAT32"] = "1"
        if self.demo and "steps" in settings:  # toy training amplifies how threads round
            torch.set_num_threads(1)

    def _project(self) -> Path:
        """Lab starts a kernel in notebooks/, where its reader thinks from the folder above."""
        here = Path.cwd()
        beside = here.name == "notebooks" and (here / f"{self.name}.ipynb").is_file()
        return here.parent if beside else here

    def locate(self, given: str) -> str:
        """A reader's path: from the project's folder, unless it is beside the notebook."""
        path = Path(given).expanduser()
        return given and str(path.absolute() if path.exists() else self._project() / path)

    def pick[T](self, name: str, *, demo: T, full: T) -> T:
        """The parameter `name`, or the profile's value if the cell leaves it None or lacks it."""
        usual, given = demo if self.demo else full, self.settings.get(name)
        self.settings[name] = usual if given is None else parameters.checked(name, given, usual)
        return self.settings[name]

    def _repr_markdown_(self) -> str:
        shown = ", ".join(f"`{k} = {v!r}`" for k, v in self.public_settings().items())
        notice = NOTICES["own" if self.settings.get("photos") else self.profile]
        return f"{notice}\n\nSettings in effect: {shown}"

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

    def intact(self) -> tuple[Pool, pd.DataFrame]:
        """People on whom no shipped weights were trained: in the demo all of ORL, undegraded."""
        if not self.demo:
            return self.pool("test")
        pool, table = self.pool(None)
        intact = ~table.path.str.contains("_").to_numpy()
        return Pool(pool.embeddings[intact], pool.person[intact]), table[intact].reset_index(
            drop=True
        )

    def as_published(self, name: str) -> tuple[pd.DataFrame, np.ndarray]:
        """The test people of a set with all its natural noise: their table and embeddings."""
        table, embeddings = self.data.load(name, self.embedder)
        test = (table.split == "test").to_numpy()
        return table[test].reset_index(drop=True), embeddings[test]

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
        self,
        noise: Noise,
        pool: Pool,
        table: pd.DataFrame,
        folders: int | None = None,
        draw: int = 0,
    ) -> tuple[Case, pd.DataFrame]:
        """Like `case`, for any noise over any pool and its table."""
        case = simulate(pool, noise, seed=self.seed + draw, folders=folders)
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
        """A folder for checkpoints that belongs to these settings, seed, precision and data."""
        key = {"seed": self.seed, "embedder": self.embedder, "dataset": self.dataset} | settings
        key |= {"data": self._data_key, "precision": fast_dtype(pick_device(self.device))}
        text = json.dumps(key, sort_keys=True, default=repr, indent=1)
        folder = self.cache_root / f"{name}-{hashlib.sha256(text.encode()).hexdigest()[:16]}"
        with atomic(folder / "settings.json") as file:
            file.write_text(text, "utf-8")
        return folder

    # Results

    def figure(self, figure: Figure, name: str = "", published: bool = False) -> None:
        """Show the figure and, given a name, save it as PNG and PDF. With `published`, the demo
        also shows the full profile's.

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
        if published and self.demo:
            say(LIVE)
        _show(picture, faces)
        if published and self.demo:
            say(self._published_caption())
            _show(Image.open(PUBLISHED / f"{name}.png").convert("RGB"), faces=False)

    def table(
        self, table: pd.DataFrame, name: str, *, decimals: int = 2, missing: str = ""
    ) -> pd.DataFrame:
        """Show the table and save it, without its index, as CSV and Markdown.

        Returns the evidence: this table in the full profile, and the published one in the demo,
        which shows both. `missing` is shown for empty cells, but not in the CSV.
        """
        if "source" not in table or not table.source.isin(["paper", "measured"]).all():
            raise FaceGraphError(f"{name} needs a source column, each row 'paper' or 'measured'")
        table = table.round(decimals)
        with atomic(self.out / f"{name}.csv") as file:
            table.to_csv(file, index=False, lineterminator="\n")
        with atomic(self.out / f"{name}.md") as file:
            file.write_text(markdown(table, decimals, missing) + "\n", "utf-8")
        self._wrote(name, ["csv", "md"])
        if not self.demo:
            say(markdown(table, decimals, missing))
            return table.reset_index(drop=True)
        live = table[table.source == "measured"].dropna(axis=1, how="all").drop(columns="source")
        say(f"{LIVE}\n\n{markdown(live, decimals, missing)}")
        return self.published(name)

    def published(self, name: str) -> pd.DataFrame:
        """Show and return a table of the full profile, as it was published."""
        say(f"{self._published_caption()}\n\n{(PUBLISHED / f'{name}.md').read_text('utf-8')}")
        return pd.read_csv(PUBLISHED / f"{name}.csv")

    def _published_caption(self) -> str:
        note = record.entries(PUBLISHED)[self.name].get("note", "")
        return f"**Published: the full profile.** {note}".strip()

    def shown_path(self, path: Path) -> str:
        """How to name an output. A stored notebook must not name the machine's folders."""
        if self.settings["out"] and not self.settings.get("photos"):
            return f"{path.relative_to(self.out).as_posix()} (in the output folder)"
        return str(path)

    def finish(self) -> None:
        """Note the settings for the run's record, and print the versions in use."""
        self._wrote("", [])
        print(", ".join(f"{name} {version}" for name, version in record.versions().items()))

    def _wrote(self, name: str, kinds: list[str], **facts: Any) -> None:
        self.files |= {f"{name}.{kind}": facts for kind in kinds}
        notes = {"settings": self.public_settings(), "files": self.files}
        record.write(record.notes_path(self.out, self.name), notes)


def say(text: str) -> None:
    """Show Markdown under the cell."""
    display.display(display.Markdown(text.strip()))


def markdown(table: pd.DataFrame, decimals: int = 2, missing: str = "") -> str:
    shown = table.astype(object).map(_cell, decimals=decimals, missing=missing)
    numeric = [pd.api.types.is_numeric_dtype(kind) for kind in table.dtypes]
    sides = ["right" if number else "left" for number in numeric]
    return shown.to_markdown(index=False, disable_numparse=True, colalign=sides)


def _show(picture: Image.Image, faces: bool) -> None:
    """Display a small copy, which keeps a stored notebook light."""
    picture.thumbnail((picture.width * 5 // 8, picture.height), Image.Resampling.LANCZOS)
    if faces:
        picture.save(small := BytesIO(), "jpeg", quality=70, optimize=True)
    else:
        picture.quantize(256, Image.Quantize.FASTOCTREE).save(small := BytesIO(), "png")
    display.display(display.Image(small.getvalue()))


def _cell(value: Any, decimals: int, missing: str) -> str:
    if pd.isna(value):
        return missing
    if isinstance(value, float):
        return f"{value:,.{decimals}f}"
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:,}"
    return "".join(f"\\{c}" if c in "\\|<*[`" else c for c in str(value))
