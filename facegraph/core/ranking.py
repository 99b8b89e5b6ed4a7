"""The few largest of many scores. On a CPU, `topk` takes as long as computing the scores does."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

SORTED = 512  # up to this many columns are sorted whole
LANES = 64  # torch takes a maximum fastest over a multiple of this many columns


def top(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The k largest of each row, in float32, and their columns; -1 for both where there are fewer.

    The scores are cosines. Two that differ by a few millionths may come in either order.
    """
    columns = _best_columns(scores.detach(), min(k, scores.shape[1]))
    values, missing = scores.gather(1, columns).float(), (0, k - columns.shape[1])
    return pad(values, missing, value=-1), pad(columns, missing, value=-1)


def _best_columns(scores: Tensor, k: int) -> Tensor:
    n, width = scores.shape
    if width <= max(SORTED, 16 * k):
        return scores.topk(k).indices if scores.is_cuda else _by_sorting(scores, k)
    # A maximum is far cheaper than a sort, and the best k lie in the k groups with the best.
    groups = LANES * round((width * k) ** 0.5 / LANES + 0.5)
    grouped = width - width % groups
    table = scores[:, :grouped].unflatten(1, (-1, groups))  # [i, g] is column i * groups + g
    best = _best_columns(table.amax(1), k)
    members = table.gather(2, best[:, None].expand(n, table.shape[1], k)).flatten(1)
    places = _best_columns(torch.cat([members, scores[:, grouped:]], 1), k)
    left_over = places - members.shape[1]
    member, group = places // k, best.gather(1, places % k)
    return torch.where(left_over < 0, member * groups + group, grouped + left_over)


def _by_sorting(scores: Tensor, k: int) -> Tensor:
    """NumPy sorts values several times as fast as it orders them, so each carries its column."""
    width = scores.shape[1]
    column_bits = (1 << width.bit_length()) - 1
    packed = (scores.float() * 2.0**29).int().numpy()  # as whole numbers, with bits to spare
    packed &= ~column_bits
    packed |= np.arange(width, dtype=np.int32)
    packed.sort(1)
    return torch.from_numpy(packed[:, ::-1][:, :k] & column_bits).long()
