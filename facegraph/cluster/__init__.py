"""Runs a job's shard functions on the workers of a Dask cluster."""

import sys
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager, suppress
from typing import Any

from facegraph import __version__
from facegraph.errors import FaceGraphError
from facegraph.photos.extras import require

CONNECT_SECONDS = 15


def _call(name: str, version: str, method: Callable, *arguments: Any) -> Any:
    if version != __version__:
        raise FaceGraphError(f"a worker has facegraph {__version__}: install {version} on it")
    return method(require("distributed", "cluster").get_worker().plugins[name].job, *arguments)


@contextmanager
def connect(address: str, job: object) -> Iterator[tuple[Callable[..., Future], Callable[[], int]]]:
    """Yields `submit(method, *arguments)`, which calls a method of `job`, and a count of threads.

    The job travels once to each worker, also to one that joins later. The scheduler gives a dead
    worker's shards to another, and since shards have no side effects the result is the same.
    """
    distributed = require("distributed", "cluster")

    class Carrier(distributed.WorkerPlugin):  # type: ignore[name-defined]
        def __init__(self, job: object) -> None:
            self.job = job

    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise FaceGraphError(f"no Dask scheduler answers at {address}: {error}") from None
    name = f"facegraph-{uuid.uuid4().hex}"
    counted, threads = 0.0, 0

    def slots() -> int:
        nonlocal counted, threads
        if time.monotonic() - counted > 2:
            counted, threads = time.monotonic(), sum(client.nthreads().values())
        return max(threads, 1)

    with client:
        if not client.nthreads():
            print(f"facegraph: waiting for a worker to join {address}", file=sys.stderr)
        client.register_plugin(Carrier(job), name)
        pool = client.get_executor(pure=False)
        try:
            yield lambda *call: pool.submit(_call, name, __version__, *call), slots
        except distributed.KilledWorker:
            raise FaceGraphError(
                "one shard killed several workers in turn: give them more memory and run again"
            ) from None
        except (CancelledError, distributed.comm.CommClosedError):
            raise FaceGraphError(f"lost the scheduler at {address}: run again to resume") from None
        finally:
            with suppress(Exception):  # the scheduler may be gone
                pool.shutdown(wait=False)
                client.unregister_worker_plugin(name)
