"""Whether two aligned faces were cut from one photo, judged by their fine detail.

Recropping, resizing and recolouring leave every wrinkle and highlight where it was, up to the small
error of the landmarks. In the next shot of a sitting the head has turned a little, which stretches
the face one way, or the eyes or lips have moved, which leaves a patch that does not fit.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from facegraph.photos.extras import require

GRID = 56  # half a crop's side: detail that a small or recompressed copy still has
BAND = (0.8, 2.5)  # the detail between these two blurs is kept, in pixels of the grid
CONTRAST_BLUR = 4.0  # contrast is evened out over this distance
PATCH_BLUR = 2.5  # about the size of an eye
EDGE = 8  # is left out of the fit on every side, so that one face can slide over the other
UNLIKE = 0.45  # below this correlation after sliding, the full fit is not worth its time
WRONG_WAY = 0.1  # nor is it for a face that slides this much worse than its mirror image does
UNLIKE_FITTED = 0.7  # nor is the second fit, below this one after the first
LEAST_SHARED = 0.15  # of the grid must be seen in both
# Only this oval is compared, since a copy may have been given another frame or background.
_DOWN, _ACROSS = np.mgrid[:GRID, :GRID] / GRID
FACE = np.hypot((_DOWN - 0.56) / 0.46, (_ACROSS - 0.5) / 0.36) < 1
# The limits for a copy, set on the training people of five web sets and the first half of ORL.
MISFIT = 0.07
STRETCH = 0.02
MISFIT_IF_STRETCHED = 0.03  # a copy can be squashed, but then the rest must fit all the better


class Texture(NamedTuple):
    """Each is (GRID, GRID) float32."""

    grey: np.ndarray
    seen: np.ndarray  # 0 in and beside the black that fills a crop's gaps, otherwise 1
    detail: np.ndarray

    def mirrored(self) -> "Texture":
        return Texture(*(part[:, ::-1].copy() for part in self))


class Fit(NamedTuple):
    misfit: float = np.inf  # the mean squared difference in the patches that agree least
    stretch: float = 0.0  # how much more the fit scales one direction than the other


def texture(crop: np.ndarray) -> Texture:
    """The detail of an aligned RGB crop, without its colour and brightness."""
    cv2 = require("cv2")
    grey = cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY).astype(np.float32)
    grey = cv2.resize(grey, (GRID, GRID), interpolation=cv2.INTER_AREA)
    gaps = cv2.morphologyEx((grey < 3).astype(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3)))
    seen = 1 - cv2.dilate(gaps, np.ones((3, 3))).astype(np.float32)
    return Texture(grey, seen, _details(grey[None], seen)[0])


def are_copies(one: Texture, other: Texture) -> bool:
    misfit, stretch = best_fit(one, other)
    return misfit < (MISFIT if stretch < STRETCH else MISFIT_IF_STRETCHED)


def best_fit(one: Texture, other: Texture) -> Fit:
    """How the two agree after the best small affine map, mirrored or not."""
    cv2 = require("cv2")
    middle, sides = one.detail[EDGE:-EDGE, EDGE:-EDGE].copy(), (other, other.mirrored())
    slid = (cv2.matchTemplate(side.detail, middle, cv2.TM_CCOEFF_NORMED) for side in sides)
    _, correlations, _, corners = zip(*map(cv2.minMaxLoc, slid), strict=True)
    least = max(UNLIKE, max(correlations) - WRONG_WAY)
    fits = (
        _fit(one, middle, side, corner)
        for side, correlation, corner in zip(sides, correlations, corners, strict=True)
        if correlation >= least
    )
    return min(fits, default=Fit())


def _fit(one: Texture, middle: np.ndarray, other: Texture, corner: tuple[int, int]) -> Fit:
    """The fit that starts with the middle of one's detail at this corner in the other's."""
    cv2 = require("cv2")
    try:
        warp = _refined(middle, other.detail, _shift(*corner)) @ _shift(-EDGE, -EDGE)
        mine, theirs, _ = _overlaid(one, other, warp)
        if np.vdot(mine, theirs) < UNLIKE_FITTED * np.linalg.norm(mine) * np.linalg.norm(theirs):
            return Fit()
        # Gaps that only one crop has pull that fit aside, so it is redone on what both show.
        warp = warp @ _refined(mine, theirs, np.eye(3))
    except cv2.error:  # the fit drifted apart
        return Fit()
    mine, theirs, both = _overlaid(one, other, warp)
    if both.mean() < LEAST_SHARED:
        return Fit()
    errors = _blur((mine - theirs) ** 2, PATCH_BLUR)[both > 0]
    longer, shorter = np.linalg.svd(warp[:2, :2], compute_uv=False)
    return Fit(float(np.percentile(errors, 95)), float(longer / shorter - 1))


def _shift(x: float, y: float) -> np.ndarray:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], float)


def _refined(one: np.ndarray, other: np.ndarray, warp: np.ndarray) -> np.ndarray:
    """The (3, 3) affine map from `one` to `other`, near this one, that correlates them best."""
    cv2 = require("cv2")
    start = warp[:2].astype(np.float32)
    stop = (cv2.TERM_CRITERIA_MAX_ITER | cv2.TERM_CRITERIA_EPS, 15, 1e-3)
    _, found = cv2.findTransformECC(one, other, start, cv2.MOTION_AFFINE, stop, None, 1)
    return np.vstack([found, warp[2]])


def _overlaid(one: Texture, other: Texture, warp: np.ndarray) -> tuple[np.ndarray, ...]:
    """The detail of each where both are seen, in the place of `one`, and that mask."""
    cv2 = require("cv2")
    grey, seen = (
        cv2.warpAffine(part, warp[:2], (GRID, GRID), flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP)
        for part in (other.grey, other.seen)
    )
    both = one.seen * (np.abs(seen - 1) < 0.01) * FACE
    return *_details(np.stack([one.grey, grey]), both), both


@cache
def _blurring(sigma: float) -> np.ndarray:
    """The matrix that blurs a grid's columns. On so small a grid, it is faster than a filter."""
    return require("cv2").GaussianBlur(np.eye(GRID, dtype=np.float32), (1, 0), 0, sigmaY=sigma)


def _blur(grids: np.ndarray, sigma: float) -> np.ndarray:
    return _blurring(sigma) @ grids @ _blurring(sigma).T


def _details(greys: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """What lies in the band, at one contrast throughout, though flat skin's noise stays small."""
    shown = np.concatenate([seen[None], greys * seen])
    blurred = (_blur(shown, sigma) for sigma in BAND)
    fine, coarse = (grids[1:] / (grids[0] + 1e-6) for grids in blurred)
    details = (fine - coarse) * seen
    energy = _blur(details**2, CONTRAST_BLUR)
    floor = energy.sum((1, 2), keepdims=True) / (seen.sum() + 1)
    return details / np.sqrt(energy + floor + 1e-3)
