"""`facegraph.clean`: any input in, a decision for every image out."""

from __future__ import annotations

from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from facegraph.files import locked
from facegraph.formats import Dataset
from facegraph.formats.dataset import StrPath
from facegraph.runs import batch
from facegraph.runs import folder as run_folder
from facegraph.runs.assemble import assemble
from facegraph.runs.inputs.embedding import Embedder, Embedding, choose_embedder, embed
from facegraph.runs.inputs.opening import Reading, Source, open_sources, protect_all
from facegraph.runs.inputs.pooling import pool
from facegraph.runs.inputs.references import open_references, references_for
from facegraph.runs.keywords import check_keywords
from facegraph.runs.parts import check_parts
from facegraph.runs.result import Result, store

if TYPE_CHECKING:
    from facegraph.core.folders import Method


class Options(Reading, Embedding, total=False):
    """The keywords that only some inputs need."""


def clean(
    source: Any,
    labels: Any = None,
    *,
    out: StrPath | None = None,
    references: Any = None,
    embedder: Any = None,
    method: str | Path | Method = "default",
    device: str = "auto",
    reconcile: bool = True,
    progress: bool | None = None,
    **options: Unpack[Options],
) -> Result:
    """Decide for every image whether it shows the person it is filed under.

    Args:
        source: Photos, a table or list of them, a packed set, embeddings, an (embeddings, labels)
            pair or a finished run; or several of those in a list, or in a dict by name. It is
            never changed.
        labels: One per embedding or listed path, as a sequence or a file.
        out: A folder for the run. If it holds one, labels and corrections carry over.
        references: Any such input, with photos that are known to show their label's person.
        embedder: "sface" (the default for photos), "facenet", an ONNX file, a torch module or a
            function. With embeddings, it names the model that made them.
        method: "default", one of the paper's methods, or a file from `facegraph train`.
        device: "auto", "cpu", "cuda" or "cuda:N".
        reconcile: Whether to merge folders, move images between them and mark duplicates.
        progress: Whether to show progress bars. By default, unless the input is a few embeddings.
        options: `paths`, `images`, `width` and `pattern` say how to read the input. `aligned`,
            `pixels` and `scheduler` say how to embed photos. Each is as in the command's help.
    """
    check_keywords(options, Options)
    reading: Any = {key: value for key, value in options.items() if key in Reading.__annotations__}
    embedding: Any = {key: value for key, value in options.items() if key not in reading}
    sources = open_sources(source, labels, **reading)
    trusted = open_references(references)
    run = None if out is None else Path(out).expanduser()
    if run:
        protect_all([*sources, *trusted], run, (*run_folder.FILES, run_folder.CACHE))
        run_folder.check_free(run)
    if progress is None:
        progress = any(_takes_long(one.dataset) for one in sources)
    model = choose_embedder([*sources, *trusted], embedder, options.get("pixels", "auto"))

    from facegraph.core.device import device_name
    from facegraph.core.methods import resolve
    from facegraph.core.pipeline import decide  # only now, so that bad input never waits for torch
    from facegraph.photos.copies import same_photo_test

    settings = _settings(sources, model, method) | {"device": device_name(device)}
    scorer = resolve(method, model.name)
    cache = run / run_folder.CACHE if run else None
    with locked(run) if run else nullcontext():
        previous, notes = batch.previous_run(run)
        embed([*sources, *trusted], model, cache, device, progress, **embedding)
        dataset = pool(sources, previous)
        assert dataset.embeddings is not None
        known, covered = references_for(dataset, trusted, sources)
        decided = decide(
            dataset.embeddings,
            dataset.table.label,
            embedder=model.name,
            method=scorer,
            device=device,
            reconcile=reconcile,
            skip=(dataset.table.reason != "").to_numpy(),
            references=known,
            same_photo=same_photo_test(dataset, cache=cache),
            detected=(dataset.table.faces > 0).to_numpy() if "faces" in dataset.table else None,
            preference=_preference(dataset),
            progress=progress,
        )
        decisions, folders = assemble(dataset, decided.decisions, decided.folders)
        folders, shared = check_parts(decisions, folders, decided.pairs)
        result = Result(
            decisions,
            folders,
            [*dataset.notes, *covered, *decided.notes, *shared, *notes],
            settings,
            dataset.images,
            pairs=decided.pairs,
            vectors=dataset.embeddings,
        )
        del decided, dataset, sources  # or their columns would stay in memory beside the result's
        if run:
            if previous:
                batch.carry_over(previous, result)
            store(result, run)
            result.leave_on_disk()
    return result


def _takes_long(dataset: Dataset) -> bool:
    return dataset.embeddings is None or len(dataset.table) > 20_000


def _settings(sources: list[Source], model: Embedder, method: Any) -> dict[str, Any]:
    """What the run records of how it was made."""
    first, alone = sources[0], len(sources) == 1
    if all(source.dataset.embeddings is None for source in sources):
        vectors = "photos"
    else:
        vectors = "file" if alone and first.origin and not first.run else "other"
    return {
        "source": first.origin if alone else None,
        "inputs": [path for source in sources for path in source.origins()],
        "reading": first.options() if alone else {},
        "vectors": vectors,  # where the embeddings came from
        "embedder": model.name,
        "model": model.recipe,
        "method": getattr(method, "__name__", "custom") if callable(method) else Path(method).name,
    }


def _preference(dataset: Dataset) -> np.ndarray | None:
    """Of several copies, the highest stays. Boxes vary by a few pixels, so only doublings count."""
    if "preference" in dataset.table:  # from the photos, which also know each picture's size
        return dataset.table.preference.to_numpy()
    if dataset.boxes is None:
        return None
    return np.log2(np.fmax(dataset.boxes[:, 3] - dataset.boxes[:, 1], 1)).astype(np.int8)
