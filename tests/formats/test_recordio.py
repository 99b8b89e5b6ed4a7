import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from facegraph import FaceGraphError
from facegraph.formats import dataset, open_dataset, recordio
from facegraph.formats.recordio import MAGIC, write_records


def record(label, image=b""):
    """A whole record, built here so that the reader is not tested against its own writer."""
    many = label if isinstance(label, list) else []
    data = struct.pack(f"<IfQQ{len(many)}f", len(many), 0 if many else label, 0, 0, *many) + image
    return b"\x0a\x23\xd7\xce" + struct.pack("<I", len(data)) + data + bytes(-len(data) % 4)


def store(folder, records):
    index, data = "", b""
    for key, packed in records.items():
        index, data = index + f"{key}\t{len(data)}\n", data + packed
    (folder / "train.idx").write_text(index)
    (folder / "train.rec").write_bytes(data)
    return folder / "train.rec"


def read(source):
    found = open_dataset(source)
    return [
        (r.path, r.label, r.reason or found.images.read(r.path)) for r in found.table.itertuples()
    ]


@pytest.mark.parametrize("array", [False, True])
@pytest.mark.parametrize("layout", ["from 0", "from 1", "header first", "header last"])
def test_every_layout(tmp_path, layout, array):
    images = list(enumerate([(9, b"a"), (9, b"bbbb"), (0, b"ccccc")], int(layout != "from 0")))
    records = {key: record([label, 1] if array else label, data) for key, (label, data) in images}
    if "header" in layout:
        records |= {4: record([1, 3]), 5: record([3, 4])}
        header = {0: record([4, 6])}
        records = header | records if layout == "header first" else records | header
    store(tmp_path, records)
    assert read(tmp_path) == [(str(key), str(label), data) for key, (label, data) in images]
    (tmp_path / "train.idx").unlink()
    assert [row[1:] for row in read(tmp_path)] == [(str(n), data) for _, (n, data) in images]


@pytest.mark.parametrize("indexed", [True, False])
def test_a_damaged_record_is_one_row(tmp_path, indexed):
    records = {key: record(1, b"picture") for key in range(6)}
    records[2], records[5] = bytes(8) + records[2][8:], records[5][:-6]
    rec = store(tmp_path, records)
    if not indexed:
        rec.with_suffix(".idx").unlink()
    assert [row[2] for row in read(rec)] == [b"picture", b"picture", "unreadable"] * 2


@pytest.mark.parametrize(
    "index", ["0\t0\n1\t44\n2\t92\n", "0\t0\n1\t40\n", "0\t0\n0\t40\n", "hello"]
)
def test_an_index_of_another_file_names_both(tmp_path, index):
    rec = store(tmp_path, {key: record(1, b"picture") for key in range(3)})
    rec.with_suffix(".idx").write_text(index)
    with pytest.raises(FaceGraphError, match=r"train\.idx does not match .*train\.rec"):
        open_dataset(rec)


def test_an_oversized_record_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(dataset, "MAX_BYTES", 100)
    images = open_dataset(store(tmp_path, {0: record(1, bytes(200))})).images
    with pytest.raises(FaceGraphError, match="limit"):
        images.read("0")


def test_the_writer_rebuilds_the_header_and_the_identities(tmp_path, monkeypatch):
    write_records(tmp_path, [0, 0, 1], [b"a", b"b", b"c"])
    with (tmp_path / "train.rec").open("rb") as file:
        spans = {}
        for line in (tmp_path / "train.idx").read_text().splitlines():
            key, offset = map(int, line.split("\t"))
            file.seek(offset + 8)
            if (values := struct.unpack("<IfQQff", file.read(32).ljust(32)))[0] == 2:
                spans[key] = values[4:]
    assert spans == {0: (4, 6), 4: (1, 3), 5: (3, 4)}
    assert (tmp_path / "property").read_text() == "2,112,112\n"
    monkeypatch.setattr(recordio, "EXACT", 4)  # as if float32 could not number them
    write_records(tmp_path, [0, 0, 1], [b"a", b"b", b"c"])
    assert read(tmp_path) == [("0", "0", b"a"), ("1", "0", b"b"), ("2", "1", b"c")]


def test_a_file_that_mxnet_wrote(tmp_path):
    by_mxnet = bytes.fromhex(  # 1.9.1: a header, an image split in three, and an identity
        "0a23d7ce2000000002000000000000000000000000000000000000000000000000000040000040400a23d7ce"
        "1c000020000000000000000001000000000000000000000000000000616263640a23d7ce000000400a23d7ce"
        "01000060780000000a23d7ce200000000200000000000000020000000000000000000000000000000000803f"
        "00000040"
    )
    image = b"abcd" + MAGIC + MAGIC + b"x"
    write_records(tmp_path, [0], [image])
    assert (tmp_path / "train.rec").read_bytes() == by_mxnet
    assert read(tmp_path) == [("1", "0", image)]


pieces = st.lists(st.sampled_from([MAGIC, b"x", b"xy", b"wxyz"]), min_size=1).map(b"".join)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(pieces, min_size=1, max_size=4), st.booleans())
def test_images_that_hold_the_magic_come_back_whole(tmp_path_factory, images, indexed):
    folder = tmp_path_factory.mktemp("records")
    write_records(folder, range(len(images)), images)
    if not indexed:
        (folder / "train.idx").unlink()
    assert [row[2] for row in read(folder)] == images
