"""From a method's name, or a weights file, to the method."""

from pathlib import Path

from facegraph.core import default, weights
from facegraph.core.folders import Method


def resolve(method: str | Path | Method, embedder: str | None) -> Method:
    """The default, a method of the paper by name, or whatever `facegraph train` saved."""
    if callable(method):
        return method
    if str(method).lower() == "default":
        return default.shipped()
    from_file = Path(method).is_file()
    if from_file and weights.load(method)[1].get("method") == "default":
        return default.load(Path(method))
    from facegraph.core import paper  # torch-geometric takes seconds to import

    return paper.load(method, embedder)  # type: ignore[return-value]
