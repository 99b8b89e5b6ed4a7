import io

import numpy as np
import pytest
from PIL import Image


@pytest.fixture(scope="session")
def people():
    """Four 'people' of eight PNG crops each: a coarse pattern each, plus noise. By path."""
    rng, files = np.random.default_rng(0), {}
    for person in ("007", "7", "Ada", "Émile"):
        pattern = rng.integers(40, 216, (4, 4, 3))
        for shot in range(1, 9):
            small = (pattern + rng.integers(-30, 30, pattern.shape)).astype(np.uint8)
            Image.fromarray(small).resize((112, 112)).save(data := io.BytesIO(), "png")
            files[f"{person}/{person}_{shot:04}.jpg"] = data.getvalue()
    return files


@pytest.fixture
def tree(people, tmp_path):
    for path, data in people.items():
        (tmp_path / "faces" / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "faces" / path).write_bytes(data)
    return tmp_path / "faces"
