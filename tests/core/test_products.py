import pytest
import torch

from facegraph.core import products


@pytest.mark.parametrize("shape", [(1, 40), (7, 40), (3, 5, 40)])
def test_the_route_through_a_convolution_gives_the_plain_product(shape, monkeypatch):
    monkeypatch.setattr(products, "LARGE", 0)
    x, matrix = torch.randn(shape), torch.randn(40, 9)
    assert torch.allclose(products.product(x, matrix), x @ matrix, atol=1e-4)


def test_a_weighted_sum_and_its_gradient():
    x, weight = torch.randn(3, 5, 40), torch.rand(3, 5, requires_grad=True)
    found = products.weighted_sum(x, weight)
    assert torch.allclose(found, (weight[..., None] * x).sum(1), atol=1e-5)
    assert torch.allclose(torch.autograd.grad(found.sum(), weight)[0], x.sum(2), atol=1e-4)
