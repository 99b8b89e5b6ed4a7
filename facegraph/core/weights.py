"""Weights files: safetensors, with a format version and a JSON record of how they were made."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor

from facegraph.errors import FaceGraphError
from facegraph.files import atomic

FORMAT = 1
SHIPPED = Path(__file__).parents[1] / "data" / "weights"


def save(path: str | Path, tensors: Mapping[str, Tensor], metadata: Mapping[str, Any]) -> None:
    """Write the tensors as they are, and any `metadata` that JSON can hold."""
    record = json.dumps({**metadata, "format": FORMAT}, sort_keys=True)
    stored = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    with atomic(Path(path)) as partial:
        partial.write_bytes(safetensors.torch.save(stored, {"facegraph": record}))


def load(path: str | Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The tensors, on the CPU, and the metadata that `save` was given."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = json.loads((file.metadata() or {})["facegraph"])
            version = metadata.pop("format")
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, OSError, KeyError, ValueError) as error:
        raise FaceGraphError(
            f"{path} is not a weights file written by `facegraph train` ({error})"
        ) from None
    if version != FORMAT:
        raise FaceGraphError(
            f"{path} has weights format {version} and this facegraph reads {FORMAT}: upgrade it"
        )
    return tensors, metadata
