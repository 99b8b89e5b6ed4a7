"""Giving each core a batch of its own.

A batch is hundreds of small operations. Sharing each of them among the cores spends much of the
time on waking threads, and leaves all the cores but one idle while Python runs.
"""

from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice

import torch

from facegraph import memory

MOST_WORKERS = 4  # more would wait for Python's lock, so further cores are shared among these


def for_each[Item, Done](
    items: Iterable[Item],
    work: Callable[[Item], Done],
    then: Callable[[Done], object] = lambda done: None,
    *,
    device: torch.device,
) -> None:
    """`then(work(item))` for each item in order.

    `work` runs on several items at once, so it may only write to places that are its item's own.
    Only inference on a CPU is spread over threads, and only a few results wait at a time.
    """
    threads, items = torch.get_num_threads(), iter(items)
    workers = min(threads, MOST_WORKERS)
    first = list(islice(items, workers + 1))
    if not (
        device.type == "cpu" and torch.is_inference_mode_enabled() and 1 < workers < len(first)
    ):
        for item in chain(first, items):
            then(work(item))
        return

    memory.keep_freed()
    torch.set_num_threads(threads // workers)  # new threads start with this setting
    try:
        with ThreadPoolExecutor(workers) as pool:
            running: deque[Future[Done]] = deque()
            for item in chain(first, items):
                running.append(pool.submit(torch.inference_mode()(work), item))
                if len(running) > workers:
                    then(running.popleft().result())
            for future in running:
                then(future.result())
    finally:
        torch.set_num_threads(threads)
