import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from facegraph import FaceGraphError
from facegraph.formats import dataset, npy, open_dataset

X = np.arange(1, 25, dtype=np.float32).reshape(4, 6)
LABELS = ["007", "7", "NA", "José"]


def check(found, labels=LABELS):
    assert found.table.label.tolist() == labels
    np.testing.assert_array_equal(found.embeddings, X)
    return found


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("x", [X.astype("f2"), X.astype("f8"), np.asfortranarray(X)])
def test_npz_streams_from_disk(tmp_path, monkeypatch, save, x):
    monkeypatch.setattr(npy, "IN_MEMORY", 32)
    save(tmp_path / "a.npz", labels=LABELS, embeddings=x, paths=list("abcd"), embedder="sface")
    found = check(open_dataset(tmp_path / "a.npz"))
    assert isinstance(found.embeddings, np.memmap) and found.embeddings.mode == "r"
    assert (found.table.path.tolist(), found.embedder) == (list("abcd"), "sface")


@pytest.mark.parametrize("labels", [np.array(LABELS, object), np.char.encode(LABELS, "utf-8")])
def test_labels_saved_from_pandas_or_as_bytes(tmp_path, labels):
    np.savez(tmp_path / "a.npz", X, labels)
    assert check(open_dataset(tmp_path / "a.npz")).table.path.tolist() == list("0123")


def test_a_pickle_is_never_run(tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    np.savez(tmp_path / "a.npz", embeddings=X, labels=np.array([Touch()] * 4))
    with pytest.raises(FaceGraphError, match="pickled"):
        open_dataset(tmp_path / "a.npz")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("labels.txt", "\ufeff" + "\r\n".join(LABELS) + "\r\n\r\n"),
        ("labels.csv", "\n".join(LABELS)),
        ("labels.csv", "\n".join(["label", *LABELS])),
        ("labels.csv", "\n".join(["path;label", *(f"a.jpg;{label}" for label in LABELS)])),
    ],
)
def test_npy_with_a_file_of_labels(tmp_path, name, text):
    np.save(tmp_path / "x.npy", X)
    (tmp_path / name).write_bytes(text.encode())
    check(open_dataset(tmp_path / "x.npy", tmp_path / name))
    check(open_dataset(tmp_path / "x.npy"))


def test_learn_to_cluster(tmp_path):
    for folder in ("features", "labels"):
        (tmp_path / folder).mkdir()
    X.tofile(features := tmp_path / "features" / "part1.bin")
    (meta := tmp_path / "labels" / "part1.meta").write_text("90\n2\n90\n-1\n")
    check(open_dataset(features), ["90", "2", "90", "-1"])
    check(open_dataset(tmp_path), ["90", "2", "90", "-1"])
    meta.write_text("1\n" * 5)
    with pytest.raises(FaceGraphError, match="--width"):
        open_dataset(features)
    with pytest.raises(FaceGraphError, match="4 embeddings, 5 labels"):
        open_dataset(features, width=6)


def test_tensors_and_pandas_columns(tmp_path):
    frame = pd.DataFrame({"embedding": list(X), "label": LABELS}, index=[9, 3, 3, 1])
    frame.to_parquet(tmp_path / "a.parquet")
    for source in ([frame], [frame.embedding, frame.label], [tmp_path / "a.parquet"]):
        check(open_dataset(*source))
    check(open_dataset(pd.DataFrame(X), frame.label.astype("category")))
    check(open_dataset(X.tolist(), [7.0, "007", 7, None]), ["7", "007", "7", ""])
    tensor = torch.tensor(X, dtype=torch.bfloat16, requires_grad=True)
    check(open_dataset(tensor, torch.tensor([[5], [0], [5], [99]])), ["5", "0", "5", "99"])
    check(open_dataset(list(tensor[:, None]), list(torch.arange(4))), list("0123"))
    assert np.isnan(open_dataset([None, X[0]], ["a", "a"]).embeddings[0]).all()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (
            {"source": X, "labels": LABELS[:3], "paths": list("ab")},
            "4 embeddings, 3 labels, 2 paths",
        ),
        ({"source": X}, "need labels"),
        ({"source": X[0], "labels": LABELS}, "shape"),
        ({"source": X[:0], "labels": []}, "no embeddings"),
        ({"source": [[1, 2], [1]], "labels": ["a", "b"]}, "one length"),
        ({"source": X, "labels": np.eye(4)}, "one value per image"),
        ({"source": X, "labels": [None] * 4}, "has a label"),
    ],
)
def test_unusable_arrays_name_their_cause(arguments, cause):
    with pytest.raises(FaceGraphError, match=cause):
        open_dataset(**arguments)


def test_unusable_files_name_their_cause(tmp_path, monkeypatch):
    def refused(file, cause):
        with pytest.raises(FaceGraphError, match=cause):
            open_dataset(file, LABELS)

    np.savez(file := tmp_path / "a.npz", faces=X)
    refused(file, "no array named embeddings: it holds faces")
    np.savez(file, embeddings=X, embedder="sface", version=2)
    refused(file, "version 2")
    file.write_bytes(file.read_bytes()[:200])
    refused(file, "not a whole NumPy file")
    np.save(cut := tmp_path / "a.npy", X)
    cut.write_bytes(cut.read_bytes()[:-4])
    refused(cut, "not a whole NumPy file")
    monkeypatch.setattr(dataset, "MAX_BYTES", 0)
    np.savez_compressed(file, embeddings=np.zeros((4, 100_000)))
    refused(file, "100 times its size")


def test_a_prepared_folder_brings_its_crops(tmp_path, jpeg):
    for folder in ("embeddings", "faces"):
        (tmp_path / folder).mkdir()
    np.savez(
        tmp_path / "embeddings/v1.2.sface.npz", embeddings=X, labels=LABELS, paths=list("abcd")
    )
    with zipfile.ZipFile(tmp_path / "faces/v1.2.zip", "w") as archive:
        archive.writestr("a", jpeg(0))
    assert check(open_dataset(tmp_path)).images.read("a") == jpeg(0)
