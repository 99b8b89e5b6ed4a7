"""Batches on several threads."""

import threading

import pandas as pd
import pytest
import torch

from facegraph.core import folders, parallel
from facegraph.core.pipeline import decide
from facegraph.experiments.synthetic import synthetic_set

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


@pytest.mark.parametrize("inference", [True, False])
def test_results_come_in_order_and_only_inference_is_spread(inference):
    def work(number):
        return number, threading.current_thread() is not threading.main_thread()

    done = []
    with torch.inference_mode(inference):
        parallel.for_each(range(20), work, done.append, device=CPU)
    assert done == [(number, inference) for number in range(20)]


def test_a_failure_leaves_torch_its_threads():
    with pytest.raises(ZeroDivisionError), torch.inference_mode():
        parallel.for_each(range(-5, 5), lambda number: 1 / number, abs, device=CPU)
    assert torch.get_num_threads() == 2


def test_decisions_are_those_of_one_worker(monkeypatch):
    x, label, _ = synthetic_set(300, 25, width=128)
    x[1:7000:40] = x[:7000:40]  # copies
    monkeypatch.setattr(folders, "CHUNK", 512)
    spread = decide(x, label).decisions
    monkeypatch.setattr(parallel, "MOST_WORKERS", 1)
    pd.testing.assert_frame_equal(spread, decide(x, label).decisions, atol=0.02)
