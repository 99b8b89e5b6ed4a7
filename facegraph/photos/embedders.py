"""Face models behind one call: aligned crops in, embeddings out."""

from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch

from facegraph.core.device import fast_dtype, pick_device
from facegraph.errors import FaceGraphError
from facegraph.photos import onnx_model
from facegraph.photos.align import SIDE, Face, align, loose_crop, whole
from facegraph.photos.extras import require
from facegraph.photos.models import Model, find_model, first_line
from facegraph.photos.runtime import LOADING, Network

CPU_BATCH = 4  # the activations of this many crops stay in the processor's cache


class Embedder:
    """`embedder(crops)` takes aligned uint8 RGB crops (n, h, w, 3) to float32 embeddings (n, d)."""

    name: str
    width: int

    def cut(self, pixels: np.ndarray, face: Face) -> np.ndarray:
        """The model's input for one face of a picture."""
        raise NotImplementedError

    def embed(self, inputs: np.ndarray) -> np.ndarray:
        """Embeddings of what `cut` gave, not normalised, computed on the calling thread."""
        raise NotImplementedError

    def __call__(self, crops: np.ndarray) -> np.ndarray:
        def part(start: int) -> np.ndarray:
            some = [np.asarray(crop) for crop in crops[start : start + 128]]
            return self.embed(np.stack([self.cut(c, whole(*c.shape[1::-1])) for c in some]))

        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            parts = list(pool.map(part, range(0, len(crops), 128)))
        return np.concatenate([np.empty((0, self.width), np.float32), *parts])


def _resized(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    cv2 = require("cv2")
    if pixels.shape[:2] == (height, width):
        return pixels
    method = cv2.INTER_AREA if pixels.shape[0] > height else cv2.INTER_LINEAR
    return cv2.resize(pixels, (width, height), interpolation=method)


class OnnxEmbedder(Embedder):
    def __init__(self, model: Model, device: torch.device, dtype: torch.dtype) -> None:
        assert model.file is not None
        self.name = model.name
        graph, self.shape, batch = onnx_model.load(model.file, model.pixels)
        probe = _probe(self.shape)
        try:
            try:
                self.network = Network(graph, self.shape, device, CPU_BATCH, dtype)
                result = self.embed(probe)
                fixed = False
            except Exception:  # its batch size is written into the graph
                self.network = Network(graph, self.shape, device, batch, dtype, fixed := True)
                result = self.embed(probe)
            if model.name != "sface" and self.network.dtype != torch.float32:
                size = batch if fixed else CPU_BATCH
                fast = self.network
                self.network = Network(graph, self.shape, device, size, torch.float32, fixed)
                if (unit(result) * unit(self.embed(probe))).sum(1).min() > 0.999:
                    self.network = fast  # this model loses nothing in bfloat16
        except MemoryError:
            raise
        except Exception as error:
            raise FaceGraphError(f"cannot run {model.file}: {first_line(error)}") from None
        self.width = result.shape[1]

    def cut(self, pixels: np.ndarray, face: Face) -> np.ndarray:
        height, width, _ = self.shape
        trim = max(round(SIDE * (1 - width / height) / 2), 0)  # 8 for the older 96 x 112 crop
        return _resized(align(pixels, face.landmarks)[:, trim : SIDE - trim], width, height)

    def embed(self, inputs: np.ndarray) -> np.ndarray:
        output = self.network(inputs)[0]
        if len(output) != len(inputs) or output[0].size not in output.shape[1:]:
            raise FaceGraphError(f"its output is not one vector per face but {output.shape}")
        return output.reshape(len(inputs), -1).astype(np.float32)


def _probe(shape: tuple[int, int, int]) -> np.ndarray:
    """A few smooth random pictures to try a model on."""
    coarse = np.random.default_rng(0).integers(0, 256, (3, 8, 8, 3), np.uint8)
    return np.stack([_resized(picture, shape[1], shape[0]) for picture in coarse])


def unit(embeddings: np.ndarray) -> np.ndarray:
    return embeddings / np.maximum(np.linalg.norm(embeddings, axis=-1, keepdims=True), 1e-30)


class FaceNet(Embedder):
    """facenet-pytorch's InceptionResnetV1, which reads the detector's box at 160 x 160."""

    name, width = "facenet", 512

    def __init__(self, device: torch.device, dtype: torch.dtype) -> None:
        package = require("facenet_pytorch")
        try:
            module = package.InceptionResnetV1(pretrained="vggface2").eval().to(device)
        except Exception as error:
            raise FaceGraphError(
                f"cannot get facenet's weights ({first_line(error)}): put an intact "
                f"20180402-114759-vggface2.pt from facenet-pytorch's releases in "
                f"{Path(torch.hub.get_dir()).parent / 'checkpoints'}"
            ) from None

        @torch.inference_mode()
        def run(batch: np.ndarray) -> list[np.ndarray]:
            x = (torch.tensor(batch, device=device).permute(0, 3, 1, 2) - 127.5) / 128
            with torch.autocast(device.type, torch.bfloat16, dtype == torch.bfloat16):
                return [module(x).float().cpu().numpy()]

        self.network = Network(run, (160, 160, 3), device, CPU_BATCH, dtype)

    def cut(self, pixels: np.ndarray, face: Face) -> np.ndarray:
        return _resized(loose_crop(pixels, face, 1.0)[0], 160, 160)

    def embed(self, inputs: np.ndarray) -> np.ndarray:
        return self.network(inputs)[0]


@lru_cache(4)
def _build(model: Model, device: torch.device, dtype: torch.dtype) -> Embedder:
    if model.file is None:
        return FaceNet(device, dtype)
    if find_model(model.file).digest != model.digest:  # a worker may see another file there
        raise FaceGraphError(f"{model.file} is not the file that the run started with")
    return OnnxEmbedder(model, device, dtype)


def load_embedder(
    embedder: str | Path | Model = "sface",
    device: str = "auto",
    pixels: str = "auto",
    dtype: torch.dtype | None = None,
) -> Embedder:
    """`sface`, `facenet` or an ONNX file, ready to run. `pixels` overrides a file's scaling."""
    model = find_model(embedder, pixels)
    with LOADING:
        return _build(model, chosen := pick_device(device), dtype or fast_dtype(chosen))
