"""Finding an embedder's file, by name or path, and the identity that its embeddings carry."""

import hashlib
import os
import tempfile
import textwrap
from pathlib import Path
from typing import NamedTuple

from facegraph.errors import FaceGraphError
from facegraph.photos import onnx_model
from facegraph.photos.extras import require

SFACE = {
    "repo_id": "opencv/face_recognition_sface",
    "filename": "face_recognition_sface_2021dec_int8bq.onnx",
    "revision": "3d7082438a6e4551e840c9b2bb60b71e8da4b524",
}
SFACE_SHA256 = "fb143eea07838aa532d1c95df5f69899974ea0140e1fba05e94204be13ed74ee"


class Model(NamedTuple):
    """Which embedder to run. Cheap to make and to send to a worker, unlike the embedder itself."""

    name: str  # "sface", "facenet", or the file's name and the start of its hash
    file: Path | None
    digest: str
    pixels: str


def _sha256(*files: Path) -> str:
    digest = hashlib.sha256()
    for file in files:
        digest.update(file.read_bytes())
    return digest.hexdigest()


def _sface() -> Path:
    """SFace's file: the one that FACEGRAPH_SFACE names, or else the model hub's, fetched once."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "facegraph"
    file = Path(os.environ.get("FACEGRAPH_SFACE") or home / SFACE["filename"])
    if file.is_file() and _sha256(file) == SFACE_SHA256:
        return file
    remedy = (
        f"get {SFACE['filename']} from huggingface.co/{SFACE['repo_id']} and pass it as --embedder"
    )
    if os.environ.get("FACEGRAPH_SFACE"):
        raise FaceGraphError(f"FACEGRAPH_SFACE={file} is not the SFace file: {remedy}")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    hub = require("huggingface_hub")
    try:
        home.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=home) as folder:
            fetched = Path(hub.hf_hub_download(**SFACE, local_dir=folder, token=False))
            if _sha256(fetched) != SFACE_SHA256:
                raise ValueError("the checksum is wrong")
            return fetched.replace(file)
    except Exception as error:
        raise FaceGraphError(f"cannot download SFace ({first_line(error)}): {remedy}") from None


def first_line(error: BaseException) -> str:
    line = (str(error).strip() or type(error).__name__).splitlines()[0]
    return textwrap.shorten(line.split(". ")[0], 200)


def find_model(embedder: str | Path | Model = "sface", pixels: str = "auto") -> Model:
    if isinstance(embedder, Model):
        return embedder
    if pixels not in ("auto", *onnx_model.PIXELS):
        raise FaceGraphError(f"no pixel scaling {pixels!r}: use {', '.join(onnx_model.PIXELS)}")
    if embedder == "facenet":
        return Model("facenet", None, "facenet-vggface2", "auto")
    file = _sface() if embedder == "sface" else Path(embedder).expanduser()
    if not file.is_file():
        raise FaceGraphError(
            f"no embedder {str(embedder)!r} for photos: use sface, facenet or an ONNX file"
        )
    digest = _sha256(file)
    if digest == SFACE_SHA256 and pixels in ("auto", "raw"):
        return Model("sface", file.resolve(), digest, "raw")
    if others := onnx_model.weight_files(file):
        digest = _sha256(file, *others)
    name = f"{file.stem}-{digest[:8]}" + ("" if pixels == "auto" else f"-{pixels}")
    return Model(name, file.resolve(), digest, pixels)
