"""Photos to decisions, and crops to embeddings, each beside its peer on the same input.

    python benchmarks/photos.py DATA --embedder sface.onnx

DATA holds `photos.zip` (unaligned photos, a folder per person) and `faces/lfw.zip` (aligned
crops). Both sides are timed with their models loaded, and the product with an empty cache. The
last line times the whole command, start-up included.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
from facenet_pytorch import MTCNN
from peers import matmul_peak
from PIL import Image, ImageOps

import facegraph
from facegraph.core.device import fast_dtype, pick_device
from facegraph.formats import open_dataset
from facegraph.photos import align, embed_dataset, onnx_model
from facegraph.photos.extras import onnxruntime
from facegraph.photos.load import load_image
from facegraph.photos.models import find_model

# Multiply-adds times two: SFace on one crop, and MTCNN's three stages on a 250 x 250 photo.
EMBED_GFLOP, DETECT_GFLOP = 1.15, 0.44


class Peer:
    """facenet-pytorch's MTCNN at its defaults, and onnxruntime in float32 on every thread."""

    def __init__(self, file: Path, device: torch.device) -> None:
        runtime = onnxruntime()
        options = runtime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        graph = onnx_model.load(file)[0]  # the weights unfolded and the batch freed, as for ours
        self.session = runtime.InferenceSession(graph.SerializeToString(), options)
        self.mtcnn = MTCNN(device=device)

    def photos(self, files: list[Path]) -> list[int]:
        counts = []
        for file in files:
            image = Image.open(file).convert("RGB")
            boxes, _, points = self.mtcnn.detect(image, landmarks=True)
            counts.append(0 if boxes is None else len(boxes))
            if boxes is not None:
                crop = align.align(np.asarray(image), points[0].astype(np.float32))
                self.session.run(None, {"crops.0": crop[None]})
        return counts

    def crops(self, files: list[Path]) -> None:
        for start in range(0, len(files), 8):  # larger batches are slower
            batch = [np.asarray(Image.open(file)) for file in files[start : start + 8]]
            self.session.run(None, {"crops.0": np.stack(batch)})


def unpack(archive: Path, folder: Path, count: int) -> list[Path]:
    """About `count` files, as whole folders spread over the archive."""
    with zipfile.ZipFile(archive) as source:
        names = sorted(source.namelist())
        people = sorted({name.split("/")[0] for name in names})
        some = set(people[:: max(len(names) // count, 1)])
        return [Path(source.extract(n, folder)) for n in names if n.split("/")[0] in some]


def enlarge(files: list[Path], folder: Path) -> list[Path]:
    """Each photo at 4000 x 3000, with the grain that gives it a camera file's size."""
    grain = np.random.default_rng(0).integers(-7, 8, (3000, 4000, 1), np.int16)
    targets = [folder / file.parent.name / file.name for file in files]
    for file, target in zip(files, targets, strict=True):
        target.parent.mkdir(parents=True, exist_ok=True)
        large = ImageOps.pad(Image.open(file).convert("RGB"), (4000, 3000), 2, "grey")
        Image.fromarray((large + grain).clip(0, 255).astype(np.uint8)).save(target, quality=92)
    return targets


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--embedder", default="sface", help="SFace's file, without the model hub")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--size", type=float, default=1, help="scales the number of images")
    parser.add_argument("--cpu-time", action="store_true", help="for one thread on a busy machine")
    args = parser.parse_args()
    clock = time.process_time if args.cpu_time else time.perf_counter
    model, device = find_model(args.embedder), pick_device(args.device)
    assert model.file is not None
    peer, gflops = Peer(model.file, device), matmul_peak(device, clock) / 1e9
    print(
        f"{device}, {torch.get_num_threads()} threads, {fast_dtype(device)}: {gflops:.0f} GFLOP/s"
    )

    def timed(work: Callable[[], Any], count: int) -> tuple[float, Any]:
        start = clock()
        result = work()
        return count / (clock() - start), result

    def clean(folder: Path) -> Any:
        return facegraph.clean(folder, embedder=args.embedder, device=args.device, progress=False)

    def report(work: str, ours: float, theirs: float, limit: float, why: str) -> None:
        rates = f"product {ours:.1f}/s, peer {theirs:.2f}/s, ratio {ours / theirs:.1f}x"
        print(f"{work}: {rates}; limit {limit:.0f}/s ({why})")

    def race(work: str, folder: Path, files: list[Path], limit: float, why: str) -> Any:
        ours, result = timed(lambda: clean(folder), len(files))
        theirs, counts = timed(lambda: peer.photos(files), len(files))
        report(f"{len(files)} {work} to decisions", ours, theirs, limit, why)
        found = result.decisions.faces
        print(
            f"  photos with a face: product {(found > 0).sum()}, peer {np.count_nonzero(counts)};"
            f" faces: product {found.sum()}, peer {sum(counts)}"
        )
        return result.decisions

    with tempfile.TemporaryDirectory() as scratch:
        web, few, large, crops = (Path(scratch, name) for name in ("web", "few", "large", "crops"))
        files = unpack(args.data / "photos.zip", few, 100)
        clean(few), peer.photos(files[:5])
        command = [sys.executable, "-m", "facegraph", "clean", str(few), "--out", f"{scratch}/run"]
        start = time.perf_counter()
        subprocess.run([*command, "--embedder", args.embedder], check=True, capture_output=True)
        last = f"The command on {len(files)} photos: {time.perf_counter() - start:.1f} s"

        files = unpack(args.data / "photos.zip", web, int(400 * args.size))
        cost = EMBED_GFLOP + DETECT_GFLOP
        fast = race("web photos", web, files, gflops / cost, f"{cost:.2f} GFLOP each")
        before = os.environ.get("FACEGRAPH_FLOAT32", "")
        os.environ["FACEGRAPH_FLOAT32"] = "1"
        same = clean(web).decisions.keep == fast.keep
        os.environ["FACEGRAPH_FLOAT32"] = before
        print(f"  decisions equal to those in float32: {same.sum()} of {len(same)}")

        files = enlarge(files[:: len(files) // max(int(12 * args.size), 2)], large)
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            contents = [file.read_bytes() for file in files] * 2
            limit, _ = timed(
                lambda: list(pool.map(lambda c: load_image(c, 1), contents)), len(contents)
            )
        megabytes = np.mean([file.stat().st_size for file in files]) / 1e6
        race("12-megapixel photos", large, files, limit, f"decoding {megabytes:.1f} MB at 1/8 size")

        files = unpack(args.data / "faces" / "lfw.zip", crops, int(1200 * args.size))
        options = {"embedder": args.embedder, "device": args.device}
        ours, _ = timed(lambda: embed_dataset(open_dataset(crops), **options), len(files))
        theirs, _ = timed(lambda: peer.crops(files), len(files))
        work, why = f"{len(files)} aligned crops to embeddings", f"{EMBED_GFLOP} GFLOP each"
        report(work, ours, theirs, gflops / EMBED_GFLOP, why)
        print(last)


if __name__ == "__main__":
    main()
