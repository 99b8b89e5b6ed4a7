"""The default cleanser: one set of weights for any embedder and any noise."""

from functools import cache
from pathlib import Path

from facegraph.core import weights
from facegraph.core.default.model import Default
from facegraph.errors import FaceGraphError

SHIPPED = weights.SHIPPED / "default.safetensors"


def save(model: Default, path: Path) -> None:
    weights.save(path, model.state_dict(), {"method": "default"})


def load(path: Path) -> Default:
    model = Default()
    try:
        model.load_state_dict(weights.load(path)[0])
    except RuntimeError as error:
        raise FaceGraphError(f"{path} does not hold weights of the default cleanser") from error
    return model.eval()


@cache
def shipped() -> Default:
    return load(SHIPPED)
