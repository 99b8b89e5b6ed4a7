"""From photos to embeddings: load, detect, align, embed, and cache the result by content."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from facegraph.photos.pipeline import Embedded, embed_dataset

__all__ = ["Embedded", "embed_dataset"]


def __getattr__(name: str) -> Any:
    """Imports torch only on demand, since `load` and `align` are used without it."""
    if name not in __all__:
        raise AttributeError(name)
    from facegraph.photos import pipeline

    return getattr(pipeline, name)
