"""Train a face model on a data set, cleansed or not, and measure it. See docs/recognition.md."""

from pathlib import Path

import numpy as np

from facegraph.formats import open_dataset
from facegraph.formats.dataset import StrPath
from facegraph.formats.sources import protect_input
from facegraph.photos.embedders import load_embedder
from facegraph.photos.extras import require
from facegraph.recognition import verification
from facegraph.recognition.export import export_onnx
from facegraph.recognition.faces import crops, load_faces
from facegraph.recognition.pairs import read_pairs
from facegraph.recognition.training import Settings, fit

__all__ = ["Settings", "evaluate", "train"]


def train(
    source: StrPath,
    out: StrPath,
    settings: Settings | None = None,
    *,
    decisions: StrPath | None = None,
    images: StrPath | None = None,
    device: str = "auto",
    progress: bool = False,
) -> Path:
    """Train MobileFaceNet on the aligned faces in a folder, zip, list or RecordIO file.

    `decisions` is what `facegraph clean` wrote, and `images` is where a list's paths start.
    Resumes from a checkpoint in `out`. Returns the ONNX model, which works as an embedder.
    """
    require("onnx")  # now, and not after the training
    settings, folder = settings or Settings(), Path(out).expanduser()
    dataset = open_dataset(source, images=images)
    protect_input(folder, Path(source).expanduser(), dataset.images, dataset.table.path)
    faces, labels = load_faces(dataset, decisions, settings.size)
    trained = fit(faces, labels, settings, folder, device=device, progress=progress)
    export_onnx(trained.network, folder / "model.onnx")
    return folder / "model.onnx"


def evaluate(
    model: StrPath,
    pairs: StrPath,
    images: StrPath | None = None,
    *,
    flip: bool = True,
    device: str = "auto",
) -> np.ndarray:
    """The ten folds' verification accuracies in percent, for any model that `--embedder` takes.

    `pairs` is an InsightFace `.bin` file, or a pair list whose aligned faces lie in `images`.
    """
    protocol, embed = read_pairs(pairs, images), load_embedder(str(model), device)
    parts = crops(protocol.images, protocol.paths)
    x = np.concatenate([verification.features(embed, part, flip) for part in parts])
    return verification.ten_fold(x, protocol.pairs, protocol.same)
