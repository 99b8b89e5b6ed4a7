"""Embeddings to decisions with the default: against its peers, and as the data set grows.

    python benchmarks/scale.py [rate growth search folder large] [--scratch DIR]

All embeddings are synthetic, fitted to SFace's real ones. `large` writes 10 GB to --scratch.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import rules
import torch
from peers import best_time, matmul_peak, stock_ggn
from torch.utils.flop_counter import FlopCounterMode

import facegraph
from facegraph.core import search
from facegraph.core.device import fast_dtype
from facegraph.core.metrics import accepted
from facegraph.experiments import synthetic

FOLDER, CPU = 87, torch.device("cpu")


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


def command(folder):
    """Run `facegraph clean` on x.npy: its seconds, its peak memory in GiB, and its decisions."""
    words = ["clean", folder / "x.npy", "--labels", folder / "labels.npy", "--out", folder / "run"]
    start = time.perf_counter()
    child = subprocess.Popen(
        [sys.executable, "-c", PEAK, *words], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )
    peak = int(child.communicate()[0].split()[-1])
    seconds = time.perf_counter() - start
    columns = ["keep", "reason", "new_label"]
    return seconds, peak / 2**20, pd.read_parquet(folder / "run/decisions.parquet", columns=columns)


# A child's own high-water mark, since `getrusage` would count what it inherited from this process.
PEAK = """
import re, facegraph.cli
assert facegraph.cli.main() == 0
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def rate(_):
    x, label, home = synthetic.synthetic_set(130_000 // FOLDER, FOLDER)
    ours, decisions = best_time(lambda: clean(x, label))
    stock = best_time(lambda: stock_ggn(x, label))[0]
    print(f"{len(x):,} images, 512-d: {verdict(decisions, label, home)}")
    print(f"  {len(x) / ours:,.0f} images/s; stock GGN {len(x) / stock:,.0f}: {stock / ours:.2f}x")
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
    with FlopCounterMode(display=False) as counter:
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
        x, label, home = synthetic.synthetic_set(images // FOLDER, FOLDER)
        seconds, decisions = best_time(lambda x=x, label=label: clean(x, label))
        rates.append(len(x) / seconds)
        print(f"{len(x):,} images: {rates[-1]:,.0f} images/s; {verdict(decisions, label, home)}")
    print(f"  ratio {rates[1] / rates[0]:.2f}")


def search_(_):
    """Quality at SFace's own width as folders multiply, and the index against exact search."""
    for folders in (1_000, 100_000):
        x, label, home = synthetic.synthetic_set(folders, 14, width=128)
        print(f"{folders:,} folders of 14, 128-d: {verdict(clean(x, label), label, home)}")
    for width, count in ((128, 100_000), (512, 100_000), (512, 1_000_000)):
        keys, queries = synthetic.centres_and_photos(count, 2000, width)
        found, best = (
            search.Index(keys, exact=e).nearest(queries, 8)[1][:, 0] for e in (False, True)
        )
        print(f"  recall among {count:,} centres, {width}-d: {(found == best).float().mean():.1%}")


def folder(scratch):
    people = synthetic.population(512)
    rng = torch.Generator().manual_seed(0)
    x = torch.cat(
        [
            people.draw(*shape, rng).flatten(0, 1)
            for shape in ((1, 70_000), (3000, 10), (50, FOLDER))
        ]
    )
    label = np.r_[np.zeros(100_000, int), 1 + np.arange(50).repeat(FOLDER)]
    home = np.where((np.arange(len(x)) >= 70_000) & (label == 0), -1, label)
    np.save(scratch / "x.npy", x.half().numpy())
    np.save(scratch / "labels.npy", label)
    seconds, memory, decisions = command(scratch)
    error = np.mean(decisions.keep != (home == label))
    print(f"A folder of 100,000 among 50: {seconds:.1f} s, {memory:.2f} GiB, {error:.3%} wrong")


def large(scratch):
    count, labels, homes, start = 10_000_000 // FOLDER + 1, [], [], 0
    with open(scratch / "x.npy", "wb") as file:
        header = {"descr": "<f2", "fortran_order": False, "shape": (10**7, 512)}
        np.lib.format.write_array_header_1_0(file, header)
        for x, label, home in synthetic.blocks(count, FOLDER):
            x.tofile(file)
            labels.append(label)
            homes.append(home)
            start += len(x)
        file.seek(0)
        np.lib.format.write_array_header_1_0(file, header | {"shape": (start, 512)})
    label, home = np.concatenate(labels), np.concatenate(homes)
    np.save(scratch / "labels.npy", label)
    seconds, memory, decisions = command(scratch)
    print(
        f"{start:,} images in {count:,} folders, by the command: {seconds:.0f} s, {memory:.2f} GiB"
    )
    print(f"  {start / seconds:,.0f} images/s; {verdict(decisions, label, home)}")


PARTS = {"rate": rate, "growth": growth, "search": search_, "folder": folder, "large": large}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=["rate", "growth"], help=", ".join(PARTS))
    parser.add_argument("--scratch", type=Path)
    args = parser.parse_args()
    for name in args.parts:
        with tempfile.TemporaryDirectory(dir=args.scratch) as scratch:
            PARTS[name](Path(scratch))
            sys.stdout.flush()
