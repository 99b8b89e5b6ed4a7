"""Embeddings to decisions with the default: against its peers, and as the data set grows.

    python benchmarks/scale.py [rate growth search shapes large] [--scratch DIR] [--against DIR]

All embeddings are synthetic, fitted to SFace's real ones. `large` writes them to --scratch: 10 GB
by default. --against names another checkout of facegraph, which `rate` times on the same input.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import rules
import torch
from peers import best_time, matmul_peak, stock_ggn
from torch.utils.flop_counter import FlopCounterMode

import facegraph
from facegraph.core import parallel, search
from facegraph.core.device import fast_dtype
from facegraph.core.metrics import accepted
from facegraph.core.simulate import Noise
from facegraph.experiments import synthetic

FOLDER, CPU = 87, torch.device("cpu")
HEAVY = Noise(outliers=0.3, flips=0.3, garbage=0)


def clean(x, label):
    return facegraph.clean(x, label, device="cpu", progress=False).decisions


def verdict(decisions, label, home):
    kept = accepted(decisions)
    new = decisions.new_label.replace("", "-1").astype(int).to_numpy()
    moved, flip = (new >= 0) & ~kept, (home >= 0) & (home != label)
    merged = len(np.unique(label[kept & (new >= 0) & (new != label)]))
    lost = label.max() + 1 - len(np.unique(label[kept]))
    return (
        f"{np.mean(kept != (home == label)):.3%} wrong, {np.mean((new == home)[flip]):.1%} of "
        f"flips moved home, {np.mean((new == home)[moved]):.2%} of moves right, {merged} folders "
        f"merged, {lost} lost"
    )


def timed(*words):
    """Run the facegraph command: its seconds, and its peak memory in GiB."""
    start = time.perf_counter()
    peak = subprocess.check_output([sys.executable, "-c", PEAK, *words]).split()[-1]
    return time.perf_counter() - start, int(peak) / 2**20


def command(folder):
    """Run `facegraph clean` on x.npy: its seconds, its peak memory and its decisions."""
    words = ["clean", folder / "x.npy", "--labels", folder / "labels.npy", "--out", folder / "run"]
    seconds, memory = timed(*words)
    columns = ["keep", "reason", "new_label"]
    return seconds, memory, pd.read_parquet(folder / "run/decisions.parquet", columns=columns)


# A child's own high-water mark, since `getrusage` would count what it inherited from this process.
PEAK = """
import re, facegraph.cli
assert facegraph.cli.main() == 0
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


OTHER = """
import sys, time, numpy, facegraph
x, label = numpy.load(sys.argv[1]).values()
for _ in range(3):
    start = time.perf_counter()
    facegraph.clean(x, label, device="cpu", progress=False).decisions
    print(time.perf_counter() - start)
"""


def other_checkout(scratch, x, label):
    """The best time of the checkout given with --against."""
    np.savez(scratch / "set.npz", x, label)
    words = [sys.executable, "-c", OTHER, scratch / "set.npz"]
    environment = os.environ | {"PYTHONPATH": str(ARGS.against.absolute())}
    return min(map(float, subprocess.check_output(words, cwd=scratch, env=environment).split()))


def rate(scratch):
    x, label, home = synthetic.synthetic_set(130_000 // FOLDER, FOLDER)
    clean(x, label)  # the other checkout warms up too
    ours, decisions = best_time(lambda: clean(x, label))
    stock = best_time(lambda: stock_ggn(x, label))[0]
    print(f"{len(x):,} images, 512-d: {verdict(decisions, label, home)}")
    print(f"  {len(x) / ours:,.0f} images/s; stock GGN {len(x) / stock:,.0f}: {stock / ours:.2f}x")
    if ARGS.against:
        theirs = other_checkout(scratch, x, label)
        print(f"  {ARGS.against}: {len(x) / theirs:,.0f} images/s: {theirs / ours:.2f}x")
    if find_spec("cleanlab"):
        start, few = time.perf_counter(), label < 60
        rules.cleanlab(x[few], label[few])
        print(
            f"  cleanlab on {few.sum():,}: {few.sum() / (time.perf_counter() - start):.0f} images/s"
        )
    with mock.patch.dict(os.environ, FACEGRAPH_FLOAT32="1"):
        seconds, plain = best_time(lambda: clean(x, label))
    same = (plain[["reason", "new_label"]] == decisions[["reason", "new_label"]]).all(axis=1).mean()
    print(f"  in float32 {len(x) / seconds:,.0f} images/s, and {same:.3%} of decisions agree")
    with FlopCounterMode(display=False) as counter, mock.patch.object(parallel, "MOST_WORKERS", 1):
        clean(x, label)
    flop, peak = counter.get_total_flops() / len(x), matmul_peak(CPU)
    print(
        f"  limit {peak / flop:,.0f} images/s: {flop / 1e6:.1f} MFLOP an image at "
        f"{peak / 1e9:,.0f} GFLOP/s in {fast_dtype(CPU)}, and {x[0].nbytes:,} bytes of input"
    )
    print(f"  100 images: {best_time(lambda: clean(x[:100], np.arange(100) // 10))[0]:.3f} s")


def growth(_):
    rates = []
    for images in (100_000, 1_000_000):
        x, label, home = synthetic.synthetic_set(images // FOLDER, FOLDER, noise=HEAVY)
        seconds, decisions = best_time(lambda x=x, label=label: clean(x, label))
        rates.append(len(x) / seconds)
        print(f"{len(x):,} images: {rates[-1]:,.0f} images/s; {verdict(decisions, label, home)}")
    print(f"  ratio {rates[1] / rates[0]:.2f}")


def search_(_):
    """Quality at SFace's own width as folders multiply, and the index against exact search."""
    for folders in (1_000, 100_000):
        x, label, home = synthetic.synthetic_set(folders, 14, width=128)
        print(f"{folders:,} folders of 14, 128-d: {verdict(clean(x, label), label, home)}")
    sizes = (128, 100_000), (128, 1_000_000), (512, 100_000), (512, 1_000_000)
    for (width, count), (what, photos) in product(sizes, (("moves", 1), ("merges", 5))):
        keys, queries = synthetic.centres_and_photos(count, 2000, width, photos)
        found = search.Index(keys.half()).nearest(queries, 9)[1][:, 0]
        cosine, best = search.Index(keys, exact=True).nearest(queries, 1)
        # Only what is nearest to its own person, and plainly so, would be moved or merged.
        due = (best[:, 0] == torch.arange(len(queries))) & (cosine[:, 0] > 0.5)
        recall = (found == best[:, 0])[due].float().mean()
        print(f"  recall of {due.sum():,} {what} among {count:,} centres, {width}-d: {recall:.1%}")


def shapes(scratch):
    """Sets in shapes that nothing was tuned to."""
    people, rng = synthetic.population(128), torch.Generator().manual_seed(0)

    def folders(sizes):
        sizes, counts = np.unique(sizes, return_counts=True)
        drawn = [people.draw(*shape, rng) for shape in zip(counts, sizes, strict=True)]
        label = np.arange(counts.sum()).repeat(sizes.repeat(counts))
        return torch.cat([x.flatten(0, 1) for x in drawn]).half().numpy(), label

    x, label = folders([FOLDER] * 50)
    sets = {
        "folders of two": folders([2] * 100_000),
        "a million folders of two": folders([2] * 1_000_000),
        "a long tail": folders(np.random.default_rng(0).zipf(2.2, 80_000).clip(max=530)),
        "folders of thousands": folders([4000] * 50),
        "a folder of 100,000": folders([100_000] + [FOLDER] * 50),
    }
    for copies in (20_000, 200_000):
        again = np.r_[np.arange(len(x)), np.zeros(copies, int)]
        sets[f"{copies:,} copies of a photo"] = x[again], label[again]
    for title, (x, label) in sets.items():
        np.save(scratch / "x.npy", x)
        np.save(scratch / "labels.npy", label)
        shutil.rmtree(scratch / "run", ignore_errors=True)
        seconds, memory, decisions = command(scratch)
        merged = (decisions.keep & (decisions.new_label != label.astype(str))).sum()
        print(
            f"{title}: {len(x):,} images, {seconds:.1f} s, {memory:.2f} GiB, "
            f"{1 - accepted(decisions).mean():.3%} removed, {merged} renamed",
            flush=True,
        )


def large(scratch):
    count, labels, homes, start = ARGS.images // FOLDER + 1, [], [], 0
    noise = Noise(outliers=ARGS.noise / 2, flips=ARGS.noise / 2, garbage=0)
    with open(scratch / "x.npy", "wb") as file:
        header = {"descr": "<f2", "fortran_order": False, "shape": (ARGS.images, ARGS.width)}
        np.lib.format.write_array_header_1_0(file, header)
        for x, label, home in synthetic.blocks(count, FOLDER, ARGS.width, noise=noise):
            x.tofile(file)
            labels.append(label)
            homes.append(home)
            start += len(x)
        file.seek(0)
        np.lib.format.write_array_header_1_0(file, header | {"shape": (start, ARGS.width)})
    label, home = np.concatenate(labels), np.concatenate(homes)
    np.save(scratch / "labels.npy", label)
    del labels, homes
    seconds, memory, decisions = command(scratch)
    print(
        f"{start:,} images in {count:,} folders, by the command: {seconds:.0f} s, {memory:.2f} GiB"
    )
    print(f"  {start / seconds:,.0f} images/s; {verdict(decisions, label, home)}", flush=True)
    del decisions
    seconds, memory = timed("export", scratch / "run", "--out", scratch / "set", "--format", "list")
    print(f"  the export of its list: {seconds:.0f} s, {memory:.2f} GiB")


PARTS = {"rate": rate, "growth": growth, "search": search_, "shapes": shapes, "large": large}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=["rate", "growth"], help=", ".join(PARTS))
    parser.add_argument("--scratch", type=Path)
    parser.add_argument("--against", type=Path)
    parser.add_argument("--images", type=int, default=10_000_000, help="for `large`")
    parser.add_argument("--width", type=int, default=512, help="for `large`")
    parser.add_argument("--noise", type=float, default=0.3, help="for `large`")
    ARGS = parser.parse_args()
    for name in ARGS.parts:
        with tempfile.TemporaryDirectory(dir=ARGS.scratch) as scratch:
            PARTS[name](Path(scratch))
            sys.stdout.flush()
