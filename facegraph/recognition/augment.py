"""Random framing, lighting and occlusion, so that a small set of faces is not learnt by heart."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F


def vary(x: Tensor, strength: float, rng: np.random.Generator) -> Tensor:
    """Faces (n, 3, size, size) in [-1, 1], each changed in its own way. Every range below is
    multiplied by `strength`."""

    def draw(reach: float, count: int = 1) -> Tensor:
        values = rng.uniform(-reach, reach, (len(x), count)) * strength
        return torch.from_numpy(values.astype(np.float32)).to(x.device)

    # Zoom by up to 8%, turn by 7 degrees and shift by 4% of the side.
    zoom, turn, shift = draw(0.08).exp(), draw(0.12), draw(0.08, 2)
    cos, sin = zoom * turn.cos(), zoom * turn.sin()
    matrix = torch.cat([cos, -sin, shift[:, :1], sin, cos, shift[:, 1:]], 1).view(-1, 2, 3)
    grid = F.affine_grid(matrix, list(x.shape), align_corners=False)
    x = F.grid_sample(x, grid, padding_mode="border", align_corners=False).permute(0, 2, 3, 1)

    # Change the saturation, then the contrast, the brightness and the tint, and light one side.
    x = x.lerp(x.mean(3, keepdim=True), draw(1.0).clamp(-0.4, 1)[:, None, None])
    side = (grid * draw(0.3, 2)[:, None, None]).sum(3, keepdim=True)
    light = (draw(0.25) + draw(0.08, 3))[:, None, None] + side
    x = (x * draw(0.4).exp()[:, None, None] + light).clamp(-1, 1)

    # In half of the faces, hide a box of up to half the side.
    centre, reach = draw(1 / strength, 2), draw(0.5, 2).abs() * (draw(1.0) > 0)
    hidden = ((grid - centre[:, None, None]).abs() < reach[:, None, None]).all(3, keepdim=True)
    return x.masked_fill(hidden, 0).contiguous().permute(0, 3, 1, 2)
