"""What only a set of millions sets off, tried on a small one by lowering each limit."""

import copy
import pickle
import shutil
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import facegraph
from facegraph.core import search
from facegraph.core.folders import Folders
from facegraph.core.pipeline import decide
from facegraph.experiments.synthetic import synthetic_set
from facegraph.formats import long_text
from facegraph.formats.decisions import StoredTable

LIMITS = {
    "arrays.BLOCK": 5000,
    "arrays.ROWS": 300,
    "formats.dataset.CHUNK": 250,
    "formats.decisions.ROW_GROUP": 400,
    "formats.long_text.IN_MEMORY": 9000,
    "formats.tables.CHUNK": 350,
    "memory.LARGE": 0,
    "runs.selection.PATHS": 500,
}


@pytest.fixture(scope="module")
def shuffled():
    x, label, _ = synthetic_set(120, 20, width=128)
    x[1::30] = x[::30][: len(x[1::30])]  # copies
    order = np.random.default_rng(0).permutation(len(x))
    return x[order], label[order]


def test_the_files_are_the_same_when_everything_goes_in_parts(shuffled, tmp_path, monkeypatch):
    x, label = shuffled
    np.save(tmp_path / "x.npy", x)
    lines = "\r\n".join(f"Zoë {person}/{row}.jpg" for row, person in enumerate(label))
    (tmp_path / "paths.txt").write_bytes(lines.encode())

    def outputs(name):
        run, cleaned = tmp_path / name, tmp_path / f"{name}-set"
        result = facegraph.clean(tmp_path / "x.npy", tmp_path / "paths.txt", out=run)
        facegraph.export(run, cleaned, format="list")
        files = (run / "decisions.csv", run / "report.html", cleaned / "list.txt")
        return result, [file.read_text("utf-8") for file in files]

    plain, expected = outputs("plain")
    for name, value in LIMITS.items():
        monkeypatch.setattr(f"facegraph.{name}", value)
    large, found = outputs("large")
    assert isinstance(large._original, StoredTable) and (plain.decisions.duplicate_of != "").any()
    assert found == expected and large.summary() == plain.summary()
    pd.testing.assert_frame_equal(large.decisions, plain.decisions)


@pytest.mark.parametrize("reopened", [False, True])
def test_a_copy_of_a_result_outlives_its_folder(reopened, shuffled, tmp_path, monkeypatch):
    monkeypatch.setattr("facegraph.memory.LARGE", 0)
    result = facegraph.clean(*shuffled, out=tmp_path / "run")
    result = facegraph.Result.open(tmp_path / "run") if reopened else result
    facegraph.clean(*(part[:1500] for part in shuffled), out=tmp_path / "run")
    copied, pickled = copy.deepcopy(result), pickle.dumps(result)
    shutil.rmtree(tmp_path / "run")
    for other in (copied, pickle.loads(pickled)):
        assert len(other) == len(shuffled[0])
        pd.testing.assert_frame_equal(other.decisions, result.decisions)


def test_centres_in_float16_change_no_decision(shuffled, monkeypatch):
    expected = decide(*shuffled).decisions
    monkeypatch.setattr(search, "HALF", 0)
    pd.testing.assert_frame_equal(decide(*shuffled).decisions, expected, atol=0.02)


def test_keys_in_float16_find_the_same_shared_photos(shuffled, monkeypatch):
    x, label = shuffled
    sides = (x, label), (x[label < 30], label[label < 30] + 1000)
    expected = facegraph.overlap(*sides).photos
    monkeypatch.setattr(search, "HALF", 0)
    assert len(expected) > 400
    pd.testing.assert_frame_equal(facegraph.overlap(*sides).photos, expected, atol=0.01)


@pytest.mark.parametrize("seed", range(5))
def test_rows_are_dealt_out_as_one_sort_would(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    x, codes = rng.normal(size=(500, 4)), rng.integers(-1, 30, 500)
    x[rng.random(500) < 0.1] = 0
    whole = Folders(x, codes)
    monkeypatch.setattr("facegraph.arrays.ROWS", int(rng.integers(1, 99)))
    dealt = Folders(x, codes)
    assert np.array_equal(dealt.rows, whole.rows)
    assert np.array_equal(codes[dealt.rows], np.sort(codes[(codes >= 0) & x.any(1)]))


def test_filing_takes_a_few_bytes_a_row(monkeypatch):
    monkeypatch.setattr("facegraph.arrays.ROWS", 1000)
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 100, 200_000, np.int32)
    folders = Folders(rng.normal(size=(len(codes), 2)), codes)
    tracemalloc.start()
    folders.refiled(codes)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 * len(codes)


@pytest.mark.parametrize("limit", [0, 100, 10**6])
def test_long_text_reads_as_it_was_written(limit, monkeypatch):
    monkeypatch.setattr(long_text, "IN_MEMORY", limit)
    text = pd.Series(["", "é/1.jpg", "a\nb", "007"] * 10, dtype="str")
    stored = long_text.on_disk(text[start : start + 7] for start in range(0, 40, 7))
    long_text.release()
    pd.testing.assert_series_equal(stored, text)
