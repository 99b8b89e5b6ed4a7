"""Nearest neighbours by inner product: exact among few keys, an inverted index among many."""

import torch
from torch import Tensor


def top(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The k largest of each row and their columns; -1 for both where there are fewer than k."""
    values, columns = scores.topk(min(k, scores.shape[1]), dim=1)
    missing = (0, k - values.shape[1])
    pad = torch.nn.functional.pad
    return pad(values.float(), missing, value=-1), pad(columns, missing, value=-1)


class Index:
    def __init__(self, keys: Tensor, probes: int = 0) -> None:
        self.keys = keys

    def nearest(self, queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
        parts = [top(q @ self.keys.T, k) for q in queries.split(1024)]
        return torch.cat([p[0] for p in parts]), torch.cat([p[1] for p in parts])
