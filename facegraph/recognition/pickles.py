"""InsightFace's `.bin` verification sets. They are pickles, and a pickle can run code."""

import pickle
from pathlib import Path
from typing import Any

from facegraph.errors import FaceGraphError


class _Array:
    """Stands in for a NumPy array of bytes, so that a file's contents never reach NumPy."""

    data: Any = None

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.data = state[-1]


def _dtype(code: str | bytes) -> _Array:
    if code not in ("u1", "b1", b"u1", b"b1"):
        raise pickle.UnpicklingError(f"it holds arrays of type {code!r:.40}")
    return _Array()  # takes the dtype's state, which says nothing more


def _encode(text: str, codec: str) -> bytes:
    if codec != "latin1":
        raise pickle.UnpicklingError(f"it asks for the codec {codec!r:.40}")
    return text.encode("latin1")


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        allowed = {  # made anew each time, since a pickle can set attributes on what it is given
            "_codecs.encode": lambda text, codec: _encode(text, codec),
            "numpy.ndarray": None,
            "numpy.dtype": lambda code, *_: _dtype(code),
            "numpy.core.multiarray._reconstruct": lambda *_: _Array(),
            "numpy.core.multiarray.scalar": lambda dtype, data: data != b"\0",
            "numpy.core.numeric._frombuffer": lambda data, *_: data,
        }
        if (key := f"{module}.{name}".replace("numpy._core.", "numpy.core.")) not in allowed:
            raise pickle.UnpicklingError(f"it asks to run {key!r:.80}, which is refused")
        return allowed[key]


def _unwrapped(value: Any) -> Any:
    value = value.data if isinstance(value, _Array) else value
    return bytes(value) if isinstance(value, bytearray | memoryview) else value


def read_bin(path: Path) -> tuple[list[bytes], list[bool]]:
    """The 2n encoded images, and whether each of the n pairs shows one person."""
    with path.open("rb") as file:
        try:
            images, same = _Unpickler(file, encoding="bytes").load()
            images, same = [_unwrapped(image) for image in images], list(_unwrapped(same))
        except Exception as error:  # a damaged pickle raises all sorts
            cause = " ".join(str(error).split())
            raise FaceGraphError(f"{path} is not a verification set: {cause}") from None
    if not all(isinstance(i, bytes) for i in images) or not all(s in (0, 1) for s in same):
        raise FaceGraphError(f"{path} is not a verification set of encoded images and booleans")
    if len(images) != 2 * len(same):
        raise FaceGraphError(f"{path} has {len(images):,} images for {len(same):,} pairs")
    return images, [bool(s) for s in same]
