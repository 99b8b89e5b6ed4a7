import pytest
import torch
from torch.nn.functional import normalize

from facegraph.core import search


@pytest.mark.parametrize("width", [67, 400])
@pytest.mark.parametrize(("platform", "scanned"), [("linux", 10**6), ("linux", 0), ("darwin", 0)])
def test_many_keys_are_found_with_and_without_faiss(platform, scanned, width, monkeypatch):
    monkeypatch.setattr(search, "SCANNED", scanned)
    if platform == "linux":
        pytest.importorskip("faiss")
    monkeypatch.setattr(search.sys, "platform", platform)
    rng = torch.Generator().manual_seed(0)
    keys = normalize(torch.randn(search.EXACT + 500, width, generator=rng))
    queries = normalize(keys[:300] + 0.65 * width**-0.5 * torch.randn(300, width, generator=rng))
    index = search.Index(keys)
    assert (index.faiss is None) == (platform == "darwin")
    cosine, near = index.nearest(queries, 4)
    assert (near[:, 0] == torch.arange(300)).float().mean() > 0.97
    assert torch.allclose(cosine, (keys[near] * queries[:, None]).sum(2), atol=0.01)
