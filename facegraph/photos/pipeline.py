"""A data set's images to embeddings: shards go to threads or a cluster, results to disk."""

import hashlib
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd
import torch

from facegraph import reasons
from facegraph.core.device import only_float32, pick_device
from facegraph.embedder_names import SFACE
from facegraph.errors import FaceGraphError
from facegraph.formats.dataset import Dataset
from facegraph.photos import workers
from facegraph.photos.cache import Cache, Found, open_cache
from facegraph.photos.choose import choose, vouch
from facegraph.photos.models import Given, find_model
from facegraph.photos.shard import AS_TIGHT, Blind, Item, Job, Outcome
from facegraph.progress import progress_bar

SURVEY = 24  # images looked at to tell whether a set holds aligned crops
MOST_REFERENCES = 2048  # of a folder's photos, to choose among a group photo's faces
ROW = np.dtype(
    [
        ("key", "V16"),
        ("checksum", "i8"),
        ("area", "i4"),  # of the picture, in pixels
        ("detected", "i4"),
        ("face", "i2"),  # which of the image's faces was taken
        ("open", "?"),  # the rest of its folder has to decide
        ("place", "f4", 14),
    ]
)
FALSE_DETECTION = "the detector found no face in the many pictures like it"


@dataclass
class Embedded:
    """One row per row of the data set. The arrays are maps of temporary files."""

    embeddings: np.ndarray  # (rows, d) float16 of unit length; zero where `reason` is set
    fingerprints: np.ndarray  # (rows, 256) uint8: each whole picture at 16 x 16, in grey
    embedder: str
    table: pd.DataFrame  # reason, note, faces (detected), x1, y1, x2, y2, checksum
    landmarks: np.ndarray  # (rows, 5, 2); they and the box are in the upright original's pixels
    notes: list[str]  # sentences for the head of the summary
    computed: int  # images that were not in the cache
    rows: np.ndarray  # (rows,) of ROW

    @property
    def preference(self) -> np.ndarray:
        """Of several copies, the highest is likeliest to be the original: the largest picture.

        The face's size counts first, but only by doublings, since a box varies from copy to copy.
        """
        heights = np.nan_to_num(self.rows["place"][:, 3] - self.rows["place"][:, 1])
        return np.log2(heights.clip(1)).astype(np.int64) << 32 | self.rows["area"]


def embed_dataset(
    dataset: Dataset,
    *,
    embedder: Given = SFACE,
    pixels: str = "auto",
    cache: Path | None = None,
    device: str = "auto",
    progress: bool = False,
    aligned: bool | None = None,
    scheduler: str | None = None,
    crop: str | None = None,
    downloads: int = 0,
    reuse: Path | None = None,
) -> Embedded:
    """Finds, aligns and embeds the face of every image whose row has no reason yet.

    `cache` is a folder. `aligned` says that all images are aligned crops, or that none may skip
    the detector; by default a sample decides. `scheduler` is a Dask scheduler's address. `crop`
    and `downloads` serve `prepare`, and are described in `Job`; so does `reuse`, the cache folder
    of a run whose faces and embeddings are taken over.
    """
    if dataset.images is None:
        raise FaceGraphError("this data set has no images to embed")
    gpu = not scheduler and pick_device(device).type == "cuda"
    model = find_model(embedder, pixels)
    if scheduler and model.function is not None:
        raise FaceGraphError("a cluster cannot be sent a torch module or function: save it as ONNX")
    job = Job(dataset.images, model, str(device), only_float32(), crop, downloads)
    total = len(dataset.table)
    with ExitStack() as stack:
        # Downloads mostly wait, and one spare thread works while another waits for Python's lock.
        cores = torch.get_num_threads()
        count = max(cores + (cores > 1), 16 if downloads else 1)
        pool = stack.enter_context(
            workers.cluster(job, scheduler) if scheduler else workers.threads(job, count)
        )
        earlier = stack.enter_context(open_cache(reuse)) if reuse else None
        store = stack.enter_context(open_cache(cache and Path(cache)))
        bar = stack.enter_context(progress_bar(title="Photos", show=progress, total=total, unit=""))
        files = [stack.enter_context(tempfile.TemporaryFile(dir=cache)) for _ in range(3)]
        run = _Run(dataset, job, store, earlier, pool, files, remote=bool(scheduler))
        if aligned is None and not downloads:
            run.survey()
        else:
            run.blind = Blind(every=bool(aligned))
        largest = 16 if downloads else 512 if gpu or scheduler else 64
        try:
            for rows, outcomes in run.shards(largest):
                run.record(rows, outcomes)
                bar.update(len(rows))
        except MemoryError as error:
            raise FaceGraphError(f"out of memory ({error}): free some and run again") from None
        return run.finish()


class _Run:
    def __init__(
        self,
        dataset: Dataset,
        job: Job,
        cache: Cache,
        earlier: Cache | None,
        pool: workers.Workers,
        files: Sequence[IO[bytes]],
        remote: bool,
    ) -> None:
        self.dataset, self.job, self.cache, self.remote = dataset, job, cache, remote
        self.earlier, self.pool = earlier, pool
        self.row_file, self.fingerprint_file, self.vector_file = files
        self.wanted = (dataset.table.reason == "").to_numpy()
        self.reason = dataset.table.reason.to_numpy(object, copy=True)
        self.note = dataset.table.note.to_numpy(object, copy=True)
        self.blind, self.width, self.computed = Blind(), 0, 0

    def items(self, rows: np.ndarray) -> list[Item]:
        given = np.full((len(rows), 14), np.nan, np.float32)
        if self.dataset.boxes is not None:
            given[:, :4] = self.dataset.boxes[rows]
        if self.dataset.landmarks is not None:
            given[:, 4:] = self.dataset.landmarks[rows].reshape(-1, 10)
        # A slice, since `take` on a column of millions of strings first joins its chunks.
        first, last = (rows[0], rows[-1]) if len(rows) else (0, -1)
        paths = self.dataset.table.path.array[first : last + 1][rows - first]
        places = zip(given, np.isfinite(given).sum(1), strict=True)
        return list(map(Item, paths, (place.tobytes() if has else b"" for place, has in places)))

    def survey(self) -> None:
        rows = np.flatnonzero(self.wanted)
        rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), SURVEY)).astype(int)]
        if not (sample := [item for item in self.items(rows) if not item.given]):
            return
        # The answer is cached too, so that a rerun loads no model.
        keys = [outcome.key for outcome in self.pool.submit(Job.identify, sample).result()]
        key = hashlib.sha256(b"survey" + b"".join(keys)).digest()[:16]
        if known := self.cache.get([key]).get(key):
            self.blind = Blind(size=(known.width, known.height) if known.blind else None)
            return
        answer = self.pool.submit(Job.survey, sample)
        if not (self.remote or self.earlier or self.cache.get(keys)):
            self.pool.submit(Job.warm_up)  # any error comes up again with the first shard
        self.blind = answer.result()
        width, height = self.blind.size or (0, 0)
        if all(keys):
            self.cache.put(key, Found(width=width, height=height, blind=bool(self.blind.size)))

    def spans(self, largest: int) -> Iterator[np.ndarray]:
        """Runs of rows that shorten towards the end, so that all threads finish together."""
        start, total = 0, len(self.wanted)
        while start < total:
            size = min(max((total - start) // (3 * self.pool.size()), 8), largest)
            yield np.arange(start, min(start + size, total))
            start += size

    def shards(self, largest: int) -> Iterator[tuple[np.ndarray, list[Outcome]]]:
        """Runs of rows, with the outcomes of those that are wanted, from the cache or fresh."""

        def identify(rows: np.ndarray) -> tuple[tuple[np.ndarray, list[Item]], Future | None]:
            items = self.items(rows[self.wanted[rows]])
            return (rows, items), self.pool.submit(Job.identify, items) if items else None

        def analyse(
            shard: tuple[np.ndarray, list[Item]], outcomes: list[Outcome]
        ) -> tuple[tuple[np.ndarray, list[Outcome], dict[int, Item]], Future | None]:
            rows, items = shard
            known = self.usable(self.cache, [outcome.key for outcome in outcomes])
            cropless = self.usable(self.earlier, [outcome.cropless_key for outcome in outcomes])
            todo = {}
            for i, outcome in enumerate(outcomes):
                if outcome.key in known:
                    outcomes[i] = outcome._replace(found=known[outcome.key])
                elif outcome.key:
                    todo[i] = items[i]._replace(found=cropless.get(outcome.cropless_key))
                elif self.remote:
                    self.check_shared(items[i])
            future = self.pool.submit(Job.analyse, [*todo.values()], self.blind) if todo else None
            return (rows, outcomes, todo), future

        identified = self.pool.in_order(map(identify, self.spans(largest)))
        for (rows, outcomes, todo), fresh in self.pool.in_order(analyse(*p) for p in identified):
            for (i, item), outcome in zip(todo.items(), fresh, strict=True):
                outcomes[i] = outcome
                if outcome.found.reason != reasons.UNREADABLE:  # worth another try next time
                    self.cache.put(outcome.key, outcome.found, outcome.crops)
                    self.computed += item.found is None
            yield rows, outcomes

    def usable(self, cache: Cache | None, keys: list[bytes]) -> dict[bytes, Found]:
        """Cached results, less those made on another view of which pictures are aligned crops."""
        known = cache.get(keys) if cache else {}
        return {k: f for k, f in known.items() if f.blind == self.blind.covers(f.width, f.height)}

    def check_shared(self, item: Item) -> None:
        if self.job.identify([item])[0].key:
            raise FaceGraphError(
                f"a worker cannot read {item.path}, though this machine can: "
                "every worker needs the input at the same path"
            )

    def record(self, rows: np.ndarray, outcomes: list[Outcome]) -> None:
        """Appends to plain files, where a full disk is an error; in a memory map it is a crash."""
        records, vectors = np.zeros(len(rows), ROW), {}
        records["place"] = np.nan
        fingerprints = [bytes(256)] * len(rows)
        for i, outcome in zip(np.flatnonzero(self.wanted[rows]), outcomes, strict=True):
            found: Found = outcome.found  # type: ignore[assignment]
            fingerprints[i], place, undecided = found.fingerprint, np.nan, False
            if found.reason:
                self.reason[rows[i]] = found.reason
            else:
                places, faces = found.faces()
                place, undecided, vectors[i] = places[0], found.guess or len(faces) > 1, faces[0]
                self.width = faces.shape[1]
            area = found.width * found.height
            records[i] = (outcome.key, outcome.checksum, area, found.detected, 0, undecided, place)
            self.add_note(rows[i], sys.intern(found.note))
        self.row_file.write(records.tobytes())
        self.fingerprint_file.write(b"".join(fingerprints))
        if vectors:
            block = np.zeros((len(rows), self.width), np.float16)
            block[list(vectors)] = list(vectors.values())
            self.vector_file.seek(int(rows[0]) * 2 * self.width)
            self.vector_file.write(block.tobytes())

    def add_note(self, row: int, text: str) -> None:
        if text:
            self.note[row] = f"{self.note[row]}; {text}" if self.note[row] else text

    def finish(self) -> Embedded:
        self.cache.flush()
        total = len(self.wanted)
        rows = _mapped(self.row_file, ROW, (total,))
        embeddings = _mapped(self.vector_file, np.dtype(np.float16), (total, self.width or 128))
        self.settle(rows, embeddings)
        table = pd.DataFrame({"reason": self.reason, "note": self.note}, dtype=str)
        table["faces"] = rows["detected"]
        table[["x1", "y1", "x2", "y2"]] = rows["place"][:, :4]
        table["checksum"] = rows["checksum"]
        return Embedded(
            embeddings,
            _mapped(self.fingerprint_file, np.dtype(np.uint8), (total, 256)),
            self.job.model.name,
            table,
            rows["place"][:, 4:].reshape(total, 5, 2),
            _advice(table[self.wanted]),
            self.computed,
            rows,
        )

    def settle(self, records: np.ndarray, embeddings: np.ndarray) -> None:
        """Lets each folder decide on its group photos and its possible tight crops."""
        undecided = np.array(records["open"])
        if not undecided.any():
            return
        label = pd.factorize(self.dataset.table.label)[0]
        rows = np.flatnonzero(np.isin(label, label[undecided]) & (self.reason == ""))
        rows = rows[np.argsort(label[rows], kind="stable")]
        for folder in np.split(rows, np.flatnonzero(np.diff(label[rows])) + 1):
            certain, asked = folder[~undecided[folder]], folder[undecided[folder]]
            references = embeddings[certain[:: len(certain) // MOST_REFERENCES + 1]]
            parts = np.array_split(asked, len(asked) // MOST_REFERENCES + 1)
            guess, matches = np.hstack(
                [self.pick(p, references, records, embeddings) for p in parts]
            )
            faceless, crops = asked[guess & ~matches], asked[guess & matches]
            if len(crops):
                detected = np.concatenate([certain, asked[~guess]])
                real, mistaken = vouch(embeddings[detected], embeddings[crops])
                for row in crops if real else detected[mistaken]:
                    self.add_note(row, AS_TIGHT if real else FALSE_DETECTION)
                if not real:
                    faceless = np.concatenate([faceless, crops, detected[mistaken]])
            self.reason[faceless], embeddings[faceless] = reasons.NO_FACE, 0
            records["place"][faceless], records["detected"][faceless] = np.nan, 0

    def pick(
        self, rows: np.ndarray, references: np.ndarray, records: np.ndarray, embeddings: np.ndarray
    ) -> np.ndarray:
        """Gives each row its best face. Returns whether it is a guess, and whether it matches."""
        keys = records["key"][rows].tolist()
        known = self.cache.get(keys)
        faces = [known[key].faces() for key in keys]
        guess = np.array([known[key].guess for key in keys], bool)
        best, matches = choose(references, [vectors for _, vectors in faces], guess)
        for row, (places, vectors), face in zip(rows, faces, best, strict=True):
            records["face"][row], records["place"][row] = face, places[face]
            embeddings[row] = vectors[face]
        return np.stack([guess, matches])


def _mapped(file: IO[bytes], dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
    file.flush()
    file.truncate(max(int(np.prod(shape)) * dtype.itemsize, 1))
    return np.memmap(file, dtype, "r+", shape=shape)  # type: ignore[call-overload]


def _advice(table: pd.DataFrame) -> list[str]:
    """A sentence on the likely cause when most images gave no face."""
    failed = table[table.reason != ""]
    if 2 * len(failed) <= len(table):
        return []
    reason = failed.reason.mode()[0]
    cause = {
        reasons.NO_FACE: "They may be very tight crops (pass --aligned), or not show people.",
        reasons.TOO_SMALL: "They may be icons or previews rather than the photos themselves.",
    }.get(reason) or f"The commonest cause: {failed.note[failed.reason == reason].mode()[0]}."
    return [
        f"Most images gave no face: {len(failed):,} of {len(table):,}, mainly '{reason}'. {cause}"
    ]
