"""The one `device` setting: which device works, its fastest number format, and its memory."""

import logging
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import torch

from facegraph import threads
from facegraph.errors import FaceGraphError

CPU = torch.device("cpu")


def pick_device(device: str | torch.device = "auto") -> torch.device:
    """Resolve `auto` (the GPU if it works), `cpu`, `cuda` or `cuda:N`, ready to compute on."""
    threads.catch_up()
    name = str(device).lower()
    chosen = _automatic()[0] if name == "auto" else _named(name)
    if chosen.type == "cuda" and only_float32():  # TF32 keeps 10 of float32's 23 bits
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    return chosen


def device_name(device: str | torch.device = "auto") -> str:
    """What a summary calls it: `cpu`, or the like of `cuda (NVIDIA T4)`."""
    chosen = pick_device(device)
    return f"{chosen} ({torch.cuda.get_device_name(chosen)})" if chosen.type == "cuda" else "cpu"


def run_on[T](device: str | torch.device, work: Callable[[torch.device], T]) -> tuple[T, list[str]]:
    """The result of `work` on that device, and notes on why `auto` used the CPU, if it had to.

    When the GPU runs out of memory, `auto` does the work again on the CPU.
    """
    chosen, auto = pick_device(device), str(device).lower() == "auto"
    if chosen.type == "cpu" or not auto:
        fewer = "close other programs, or use fewer images"
        with when_out_of_memory(fewer if chosen.type == "cpu" else "use --device cpu"):
            return work(chosen), list(_automatic()[1]) if auto else []
    try:
        return work(chosen), []
    except (MemoryError, RuntimeError) as error:
        if not _is_out_of_memory(error):
            raise
    torch.cuda.empty_cache()  # out here, the error no longer holds on to the work's tensors
    return run_on(CPU, work)[0], ["The GPU ran out of memory, so the CPU took over."]


@contextmanager
def when_out_of_memory(remedy: str) -> Iterator[None]:
    """Turn running out of memory, on any device, into a message that ends in `remedy`."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not _is_out_of_memory(error):
            raise
        where = "the GPU" if "CUDA" in str(error).upper() else "this machine"
        raise FaceGraphError(f"{where} ran out of memory: {remedy}") from None


def only_float32() -> bool:
    """Whether FACEGRAPH_FLOAT32=1 rules out every shorter number format."""
    return os.environ.get("FACEGRAPH_FLOAT32") == "1"


def fast_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware multiplies it natively, unless FACEGRAPH_FLOAT32=1 is set."""
    if only_float32():
        return torch.float32
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def _named(name: str) -> torch.device:
    if name == "cpu":
        return CPU
    gpus = torch.cuda.device_count()
    known = ["cpu", *(["cuda"] if gpus else []), *(f"cuda:{i}" for i in range(gpus))]
    if name not in known:
        raise FaceGraphError(f"no device {name!r} on this machine: use auto, {', '.join(known)}")
    return _tried(name)


@cache
def _automatic() -> tuple[torch.device, tuple[str, ...]]:
    """The device that `auto` stands for throughout this process, and any note about it."""
    try:
        return _tried("cuda") if torch.cuda.device_count() else CPU, ()
    except FaceGraphError as error:
        logging.getLogger("facegraph").warning(note := f"The CPU is used, because {error}.")
        return CPU, (note,)


@cache
def _tried(name: str) -> torch.device:
    """A GPU that has done a sum. torch also lists cards that it has no kernels or driver for."""
    try:
        with warnings.catch_warnings(action="ignore"):  # they say at length what the error says
            ones = torch.ones(8, 8, device=name)
            (ones @ ones).sum().item()
    except Exception as error:  # torch raises several kinds as it starts CUDA
        cause = (str(error).strip() or type(error).__name__).splitlines()[0].split(". ")[0]
        raise FaceGraphError(
            f"{name} does not work ({cause}): it needs free memory, and a build of torch that "
            "suits the card and its driver"
        ) from None
    return torch.device(name)


def _is_out_of_memory(error: Exception) -> bool:
    """torch has a class for this, but its CPU allocator, cuBLAS and faiss only say so in words."""
    words = ("out of memory", "can't allocate memory", "not enough memory", "ALLOC_FAILED")
    typed = isinstance(error, MemoryError | torch.OutOfMemoryError)
    return typed or any(word in str(error) for word in words)
