"""What `facegraph.clean` returns."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
from PIL.Image import Image

from facegraph import __version__
from facegraph.errors import FaceGraphError
from facegraph.files import locked
from facegraph.formats.dataset import StrPath
from facegraph.formats.decisions import LANDMARKS
from facegraph.runs import batch, stores
from facegraph.runs import folder as run_folder
from facegraph.runs.audit import Audit, audit
from facegraph.runs.inputs.opening import open_sources
from facegraph.runs.inputs.vectors import vectors_of
from facegraph.runs.parts import held_out
from facegraph.runs.report import page, summary
from facegraph.runs.reviewed import reviewed
from facegraph.runs.run import Run
from facegraph.runs.selection import Choice, select

if TYPE_CHECKING:
    from facegraph.runs.faces import FaceDataset


class Result(Run):
    """A decision for every input, in the input's order, with ways to look at and use them."""

    def summary(self) -> str:
        """The totals by reason, the folders to review and any notes."""
        return summary.as_text(self)

    def __repr__(self) -> str:
        return self.summary()

    def show(self, label: Any = None, *, limit: int = 12) -> page.View:
        """A folder's kept and removed faces, up to `limit` of each, to display in a notebook.

        `label` may be a list. Without one, this shows the three folders that most need a look.
        """
        return page.view(self, label, limit)

    @property
    def embeddings(self) -> np.ndarray:
        """A row for each row of `decisions`, all zero where a photo gave no face."""
        return vectors_of(self)

    def audit(self) -> Audit:
        """The reviewed set's sizes, noise and similarities, which a notebook draws."""
        with suppress(FaceGraphError):  # without them there are no similarities
            vectors_of(self)
        return audit(self, reviewed(self).labels)

    def review(self) -> Any:
        """The review page as a notebook widget. Each correction is written to overrides.csv."""
        from facegraph.review.widget import widget

        return widget(self)

    def dataset(
        self,
        transform: Callable[[Image], Any] | None = None,
        *,
        without: Any = None,
        **choice: Unpack[Choice],
    ) -> "FaceDataset":
        """The aligned, cleaned and reviewed faces as a `torch.utils.data.Dataset`.

        It has the images and class numbers that `export` would write with the same keywords.
        """
        from facegraph.runs.faces import FaceDataset

        if self.images is None or not all(stores.each_store(self.images)):
            raise FaceGraphError("the run has no photos: use Result.open(run, images=...)")
        tests = [] if without is None else open_sources(without)
        chosen = select(self, None, ["path", "checksum", *LANDMARKS], tests, **choice)
        if "part" in chosen.rows and held_out(chosen.rows.part).nunique() > 1:
            raise FaceGraphError("the run has held-out splits: choose one, as with part='train'")
        chosen.remember()
        return FaceDataset(chosen.rows, chosen.classes, self.images, transform)

    def save(self, out: StrPath) -> None:
        """Write the decisions and report.html into `out`, as `clean` would with that folder."""
        run = Path(out).expanduser()
        stores.protect(run, stores.origins(self.settings), self.images, self.read(["path"]).path)
        run_folder.check_free(run)
        with locked(run):
            previous, _ = batch.previous_run(None if self.run == run.absolute() else run)
            if previous:
                batch.carry_over(previous, self)
            store(self, run)


def store(result: Run, run: Path) -> None:
    """Write a result into a folder whose lock is held."""
    report = page.render(result)
    about = {
        "facegraph": __version__,
        "settings": result.settings,
        "notes": result.notes,
        "images": stores.describe(result.images),
    }
    tables = {run_folder.FOLDERS: result.folders, run_folder.PAIRS: result.pairs}
    elsewhere = result.vectors is None or result.settings.get("vectors") == "file"
    vectors = None if elsewhere else vectors_of(result)
    if edited := run_folder.write_run(run, result.chunks, tables, vectors, about, report):
        result.notes.append(f"decisions.csv had been edited, and is kept as {edited.name}.")
    result.run = run.absolute()
