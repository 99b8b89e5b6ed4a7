"""Who runs a job's shards: threads of this process, or the workers of a Dask cluster."""

import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from facegraph import __version__
from facegraph.errors import FaceGraphError
from facegraph.photos.extras import require

CONNECT_SECONDS = 15


class Workers(NamedTuple):
    submit: Callable[..., Future]  # submit(method, *arguments) calls a method of the job
    size: Callable[[], int]  # of threads, which on a cluster can change

    def in_order[T](self, jobs: Iterable[tuple[T, Future | None]]) -> Iterator[tuple[T, Any]]:
        """Each job's context and result. Only enough jobs are drawn to keep all threads fed."""
        waiting: deque[tuple[T, Future | None]] = deque()
        jobs = iter(jobs)
        while True:
            while len(waiting) < 3 * self.size() and (job := next(jobs, None)):
                waiting.append(job)
            if not waiting:
                return
            context, future = waiting.popleft()
            yield context, future.result() if future else []


@contextmanager
def threads(job: object, count: int) -> Iterator[Workers]:
    pool = ThreadPoolExecutor(count)
    try:
        yield Workers(lambda method, *rest: pool.submit(method, job, *rest), lambda: count)
    finally:
        pool.shutdown(cancel_futures=True)


def _call(version: str, method: Callable, *arguments: Any) -> Any:
    if version != __version__:
        raise FaceGraphError(f"a worker has facegraph {__version__}: install {version} on it")
    return method(*arguments)


@contextmanager
def cluster(job: object, address: str) -> Iterator[Workers]:
    """The workers of the Dask scheduler at this address.

    The scheduler gives a dead worker's shards to another. Shards have no side effects, so the
    result is the same.
    """
    distributed = require("distributed", "cluster")

    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise FaceGraphError(f"no Dask scheduler answers at {address}: {error}") from None
    counted, slots = 0.0, 0

    def count() -> int:
        nonlocal counted, slots
        if time.monotonic() - counted > 2:
            counted, slots = time.monotonic(), sum(client.nthreads().values())
        return max(slots, 1)

    with client:
        if not client.nthreads():
            print(f"facegraph: waiting for a worker to join {address}", file=sys.stderr)
        pool = client.get_executor(pure=False)
        try:
            yield Workers(
                lambda method, *rest: pool.submit(_call, __version__, method, job, *rest), count
            )
        except distributed.KilledWorker:
            raise FaceGraphError(
                "one shard killed several workers in turn: give them more memory and run again"
            ) from None
        except (CancelledError, distributed.comm.CommClosedError):
            raise FaceGraphError(f"lost the scheduler at {address}: run again to resume") from None
        finally:
            with suppress(Exception):  # the scheduler may be gone
                pool.shutdown(wait=False)
