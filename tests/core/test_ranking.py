import pytest
import torch

from facegraph.core.ranking import top


@pytest.mark.parametrize("shift", [0, -0.99, -2])
@pytest.mark.parametrize("width", [1, 3, 200, 512, 513, 1013, 1280, 40_001])
def test_top_equals_a_sort(width, shift):
    scores = torch.rand(20, width, generator=torch.Generator().manual_seed(width)) + shift
    scores[0, -1] += 1  # in the columns that fill no group
    given = scores.clone()
    values, columns = top(scores, 9)
    expected = scores.sort(1, descending=True).values[:, :9]
    assert torch.allclose(values[:, :width], expected, rtol=0, atol=5e-6)
    assert torch.equal(scores.gather(1, columns[:, :width]), values[:, :width])
    assert (columns[:, width:] == -1).all()
    assert torch.equal(scores, given)


@pytest.mark.parametrize("value", [0.0, -0.0, -1.0, 0.5])
def test_equal_scores_give_different_columns(value):
    values, columns = top(torch.full((2, 3000), value, dtype=torch.bfloat16), 16)
    assert (values == value).all()
    assert all(len(set(row)) == 16 for row in columns.tolist())


def test_no_rows():
    assert top(torch.zeros(0, 3000), 4)[1].shape == (0, 4)
