"""The paper's statistics for a user's own set: sizes, noise and similarities, before and after."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from facegraph import reasons
from facegraph.arrays import read_rows, tally
from facegraph.runs.audit.chart import histogram
from facegraph.runs.run import Run
from facegraph.words import counted

PEOPLE, EACH = 200, 24  # the sample of people, and of each one's images, for the similarities
SCORED = (reasons.KEPT, reasons.TOO_FEW, reasons.WRONG_PERSON, reasons.GARBAGE, reasons.DUPLICATE)


@dataclass(repr=False, eq=False)
class Audit:
    """Three histograms, each a table that is indexed by its bins. A notebook draws them."""

    sizes: pd.DataFrame  # people by their number of images: before, after
    noise: pd.DataFrame  # folders by their noise rate
    similarities: pd.DataFrame | None  # shares of pairs within a label by cosine: before, after
    text: str

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        charts = [
            histogram(self.sizes, "Images per person", "people", "{:,.0f}"),
            histogram(self.noise, "Noise per folder", "folders", "{:.0%}"),
        ]
        if self.similarities is not None:
            title = "Cosine of two images of a label"
            charts.append(histogram(self.similarities, title, "% of pairs", "{:.2f}"))
        row = f'<div style="display:flex;flex-wrap:wrap;gap:8px 24px">{"".join(charts)}</div>'
        return f"<p>{self.text}</p>{row}"


def audit(run: Run, labels: pd.Series | None = None) -> Audit:
    """The set as it came, against the set under these `labels` (by default, as decided)."""
    table = run.read(["label", "reason", "new_label"])
    folders = run.folders
    stages = {"before": table.label, "after": table.new_label if labels is None else labels}
    sizes = {"before": folders.images.to_numpy(), "after": _sizes(stages["after"])}
    sizes = {name: size[size > 0] for name, size in sizes.items()}
    rates = folders.noise_rate.dropna()
    noisy = (folders.wrong_person + folders.garbage_class).sum()
    judged = (folders.images - folders.unusable).sum()
    sets = [
        f"{counted(size.sum(), 'image')} of {counted(len(size), 'person', 'people')}"
        for size in sizes.values()
    ]
    text = (
        f"Before cleaning: {sets[0]}. After: {sets[1]}. {noisy / max(judged, 1):.1%} of the faces"
        f" were noise, and {counted((rates > 0.3).sum(), 'folder')} had more than 30%."
    )
    similarities = None
    if run.vectors is not None:
        vectors, scored = run.vectors[run.original_rows()], table.reason.isin(SCORED).to_numpy()
        cosines = {name: _cosines(vectors, own, scored) for name, own in stages.items()}
        if len(cosines["before"]):
            lowest = min(int(np.floor(10 * cosines["before"].min())) * 10, 90)  # in hundredths
            counts = _counted(cosines, np.arange(lowest, 101, 5 if lowest < 50 else 1) / 100)
            similarities = 100 * counts / counts.sum().clip(lower=1)
    noise = _counted({"before": rates.to_numpy()}, np.linspace(0, 1, 21))
    return Audit(_counted(sizes, _size_bins(*sizes.values())), noise, similarities, text)


def figures(run: Run) -> str:
    """The audit as HTML that needs nothing else."""
    return audit(run)._repr_html_()


def _sizes(labels: pd.Series) -> np.ndarray:
    """The rows of each category, and 0 for the empty label."""
    names = labels.cat.categories
    return tally(labels.array.codes, len(names)) * (names != "")


def _size_bins(*sizes: np.ndarray) -> np.ndarray:
    """Even bins, or ones that double where a few people have far more images than the rest."""
    everyone = np.concatenate([*sizes, [1]])
    most = everyone.max()
    if most > 10 * np.median(everyone) and most > 30:
        return 2 ** np.arange(int(most).bit_length() + 1)
    step = -(-most // 20)
    return np.arange(0, most + step + 1, step)


def _counted(values: dict[str, np.ndarray], edges: np.ndarray) -> pd.DataFrame:
    counts = {
        name: np.histogram(some.clip(edges[0], edges[-1]), edges)[0]
        for name, some in values.items()
    }
    return pd.DataFrame(counts, pd.IntervalIndex.from_breaks(edges, "left"))


def _cosines(vectors: np.ndarray, labels: pd.Series, scored: np.ndarray) -> np.ndarray:
    """Between images of one label, for a sample of labels."""
    rng = np.random.default_rng(0)
    codes, sizes = labels.array.codes, _sizes(labels)
    sampled = np.zeros(len(sizes), bool)
    sampled[rng.permutation(np.flatnonzero(sizes > 1))[:PEOPLE]] = True
    rows = np.flatnonzero(sampled[codes] & scored)
    found = [np.zeros(0)]
    for _, own in pd.Series(rows).groupby(codes[rows]):
        x = read_rows(vectors, np.sort(rng.permutation(own.to_numpy())[:EACH])).astype(np.float64)
        x /= np.abs(x).max(1, keepdims=True)
        x /= np.linalg.norm(x, axis=1, keepdims=True)
        found.append((x @ x.T)[np.triu_indices(len(x), 1)])
    return np.concatenate(found)
