"""Label-noise cleansing for face data sets.

The public names load on first use, so that importing the package does not import torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from facegraph.errors import FaceGraphError
from facegraph.threads import sleep_when_idle

if TYPE_CHECKING:
    from facegraph.api import clean
    from facegraph.photos.prepare import prepare
    from facegraph.runs.export import export
    from facegraph.runs.inputs.opening import Input
    from facegraph.runs.overlap import overlap
    from facegraph.runs.result import Result

__version__ = "0.4.0"
__all__ = ["FaceGraphError", "Input", "Result", "clean", "export", "overlap", "prepare"]

_HOMES = {
    "clean": "api",
    "export": "runs.export",
    "overlap": "runs.overlap",
    "prepare": "photos.prepare",
    "Input": "runs.inputs.opening",
    "Result": "runs.result",
}

sleep_when_idle()


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'facegraph' has no attribute {name!r}")
    return getattr(import_module(f"facegraph.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*__all__, "__version__"])
