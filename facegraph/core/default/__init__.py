"""The default cleanser: one set of weights for any embedder and any noise."""

from functools import cache
from pathlib import Path

import torch
from torch import Tensor

from facegraph.core import weights
from facegraph.core.default.model import Default
from facegraph.errors import FaceGraphError

SHIPPED = weights.SHIPPED / "default.safetensors"
VERSION = 2  # of the network's inputs
# The inputs that version 1 lacks: a layer, the first of its columns that is new, and how many are.
ADDED = (
    ("first.garbage.0.weight", 96, 8),
    ("second.net.0.weight", 161, 10),
    ("garbage.net.0.weight", 97, 8),
    ("garbage.net.0.weight", 217, 10),
)


def save(model: Default, path: Path) -> None:
    weights.save(path, model.state_dict(), {"method": "default", "version": VERSION})


def load(path: Path) -> Default:
    model = Default()
    tensors, metadata = weights.load(path)
    if (version := metadata.get("version", 1)) not in (1, VERSION):
        raise FaceGraphError(f"{path} holds version {version} of the default: upgrade facegraph")
    try:
        model.load_state_dict(_migrated(tensors) if version == 1 else tensors)
    except (RuntimeError, KeyError) as error:
        raise FaceGraphError(f"{path} does not hold weights of the default cleanser") from error
    return model.eval()


def _migrated(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Version 1 weights that ignore the added inputs, and so score as they were trained to."""
    for name, start, count in ADDED:
        old = tensors[name]
        tensors[name] = torch.cat([old[:, :start], torch.zeros(len(old), count), old[:, start:]], 1)
    return tensors


@cache
def shipped() -> Default:
    return load(SHIPPED)
