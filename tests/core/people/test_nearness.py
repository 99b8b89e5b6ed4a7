"""The look at a quarter of the coordinates loses no pair."""

import numpy as np
import pytest

from facegraph.core import folders
from facegraph.core.people import nearness
from facegraph.core.people.copies import COPY
from facegraph.experiments.synthetic import synthetic_set


@pytest.mark.parametrize("width", [128, 512])
@pytest.mark.parametrize("kind", ["plain", "far from the origin", "padded", "sparse"])
@pytest.mark.parametrize("quarters", [[0], [1], [2], [3], [0, 1, 2, 3]])
def test_wherever_two_copies_differ_they_are_found(width, kind, quarters, monkeypatch):
    x, label, _ = synthetic_set(60, 12, width)
    x, rng = x.astype(np.float32), np.random.default_rng(0)
    originals = np.unique(label, return_index=True)[1][:30]
    if kind == "padded":
        x[:, : width // 2] = 0
        x /= np.linalg.norm(x, axis=1, keepdims=True)
    change = rng.normal(size=(30, width)) * np.isin(np.arange(width) * 4 // width, quarters)
    copies = x[originals] + 0.16 * change / np.linalg.norm(change, axis=1, keepdims=True)
    if kind == "sparse":  # the quarter that varies most is empty in these
        x[originals, : width // 4] = copies[:, : width // 4] = 0
        x[:, : width // 4] *= 1.2
    x = np.r_[x, copies] + (2 * width**-0.5 if kind == "far from the origin" else 0)
    monkeypatch.setattr(folders, "CHUNK", 128)
    filed = folders.Folders(x, np.r_[label, label[originals]])
    near = nearness.Nearness(filed)
    screened = near.pairs(filed, COPY * near.usual)
    monkeypatch.setattr(nearness, "WIDE", np.inf)
    whole = near.pairs(filed, COPY * near.usual)
    assert len(whole.first) >= 10
    assert set(zip(*screened[:2], strict=True)) == set(zip(*whole[:2], strict=True))
