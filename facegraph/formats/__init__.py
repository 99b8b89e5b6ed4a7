"""The files that users bring and the files that a run leaves. Nothing here imports torch."""

from facegraph.formats.dataset import Dataset
from facegraph.formats.decisions import read_decisions
from facegraph.formats.sources import open_dataset, open_images
from facegraph.formats.tables import read_table

__all__ = ["Dataset", "open_dataset", "open_images", "read_decisions", "read_table"]
