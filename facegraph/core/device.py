"""The one `device` setting, and the number format that is fastest on it."""

import os

import torch

from facegraph.errors import FaceGraphError


def pick_device(device: str | torch.device = "auto") -> torch.device:
    """Resolve `auto` (the GPU when there is one), `cpu`, `cuda` or `cuda:N`."""
    name = str(device).lower()
    gpus = 0 if name == "cpu" else torch.cuda.device_count()
    if name == "auto":
        name = "cuda" if gpus and torch.cuda.is_available() else "cpu"
    known = ["cpu", *(["cuda"] if gpus else []), *(f"cuda:{i}" for i in range(gpus))]
    if name not in known:
        raise FaceGraphError(f"no device {name!r} on this machine: use auto, {', '.join(known)}")
    return torch.device(name)


def fast_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware multiplies it natively, unless FACEGRAPH_FLOAT32=1 is set."""
    if os.environ.get("FACEGRAPH_FLOAT32") == "1":
        return torch.float32
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32
