"""The matrix products that take most of the time, each by the fastest route that torch has."""

import torch
from torch import Tensor
from torch.nn.functional import conv2d, embedding_bag

LARGE = 2**24  # multiplications, from which it pays oneDNN to compile a kernel for a new shape


def product(x: Tensor, matrix: Tensor) -> Tensor:
    """x (..., d) @ matrix (d, w), in the matrix's number format."""
    x = x.to(matrix.dtype)
    if x.is_cuda or x.dtype != torch.float32 or x.numel() * matrix.shape[1] < LARGE:
        return x @ matrix
    # A float32 product goes to MKL, which runs at half speed on AMD's CPUs. The same product as a
    # 1 x 1 convolution goes to oneDNN, which does not. The picture is one pixel high, so the stride
    # changes nothing, except that torch then chooses oneDNN on a single thread too.
    pixels = x.reshape(1, 1, -1, x.shape[-1]).permute(0, 3, 1, 2)
    y = conv2d(pixels, matrix.T[..., None, None], stride=(2, 1))
    return y.permute(0, 2, 3, 1).reshape(*x.shape[:-1], -1)


def gram(x: Tensor, dtype: torch.dtype) -> Tensor:
    """The dot products (B, m, m) of x (B, m, d), multiplied in `dtype` and returned in float32."""
    x = x.to(dtype)
    return (x @ x.mT).float()


def weighted_sum(x: Tensor, weight: Tensor) -> Tensor:
    """(B, d) in float32, of x (B, m, d) with weights (B, m). It reads x once and copies nothing."""
    rows = torch.arange(weight.numel(), device=x.device).view(weight.shape)
    weight = weight.to(x.dtype)
    return embedding_bag(rows, x.flatten(0, 1), mode="sum", per_sample_weights=weight).float()
