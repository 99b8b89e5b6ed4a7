"""The one image loader: bytes of any format that Pillow decodes, to upright 8-bit RGB."""

import hashlib
import io
import math
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from PIL import Image, ImageOps, UnidentifiedImageError

from facegraph.errors import FaceGraphError

MAX_PIXELS = 120_000_000
MAX_BYTES = 256 << 20
# Pillow hands EPS to Ghostscript, which a stranger's file must never reach.
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "PPM", "TIFF", "AVIF", "JPEG2000", "ICO")
TRUNCATED = "the file is truncated"


class Picture(NamedTuple):
    image: Image.Image  # upright RGB, possibly smaller than `size`
    size: tuple[int, int]  # width and height of the upright original
    note: str  # TRUNCATED or empty


def load_image(data: bytes, least: int | None = None) -> Picture:
    """Decode a file's bytes, or raise FaceGraphError with the cause.

    With `least`, a JPEG is decoded at the smallest of 1/8, 1/4, 1/2 and full size whose longer
    side still has that many pixels, which is several times faster.
    """
    if not data:
        raise FaceGraphError("the file is empty")
    if len(data) > MAX_BYTES:
        raise FaceGraphError(f"the file is over the limit of {MAX_BYTES >> 20} MiB")
    try:
        return _decode(data, least)
    except (FaceGraphError, MemoryError):
        raise
    except UnidentifiedImageError:
        what = "a web page" if data[:256].lstrip().startswith(b"<") else "no known image format"
        what = "Pillow has no decoder for HEIC" if data[4:11] == b"ftyphei" else what
        raise FaceGraphError(f"cannot decode it: {what}") from None
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise FaceGraphError(f"the picture is over the limit of {MAX_PIXELS:,} pixels") from None
    except Exception as error:  # decoders raise all sorts on damaged files
        raise FaceGraphError(f"cannot decode it: {error}") from None


def _decode(data: bytes, least: int | None, note: str = "") -> Picture:
    image: Image.Image = Image.open(io.BytesIO(data), formats=FORMATS)
    width, height = image.size
    if width * height > MAX_PIXELS:
        raise Image.DecompressionBombError
    if least and 2 * least <= max(width, height):
        ratio = least / max(width, height)
        image.draft(None, (math.ceil(width * ratio), math.ceil(height * ratio)))
    try:
        image.load()
    except OSError as error:
        if note or image.format not in ("JPEG", "MPO") or "truncated" not in str(error):
            raise
        # An end marker does what Pillow's LOAD_TRUNCATED_IMAGES does, without global state.
        return _decode(data + b"\xff\xd9", least, TRUNCATED)
    stored = image.size
    with suppress(Exception):  # damaged metadata does not make a photo unreadable
        ImageOps.exif_transpose(image, in_place=True)
    if image.size != stored:
        width, height = height, width
    if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip to white
        image = image.convert("I").point(lambda value: value / 257).convert("L")
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return Picture(image if image.mode == "RGB" else image.convert("RGB"), (width, height), note)


def stored_size(data: bytes) -> tuple[int, int] | None:
    """Width and height from the header alone, or None if that cannot be read."""
    try:
        return Image.open(io.BytesIO(data), formats=FORMATS).size
    except Exception:
        return None


def thumbnail(data: bytes, box: Sequence[float] | None, size: int) -> Image.Image:
    """A picture of at most `size` pixels a side: the square around a face's box, or all of it."""
    image, (width, height), _ = load_image(data, size)
    if box is not None and all(map(math.isfinite, box)):
        x1, y1, x2, y2 = box
        side = min(max(1.3 * (x2 - x1), 1.3 * (y2 - y1), 16), width, height)
        if image.width < width and side * image.width / width < size:
            image = load_image(data, math.ceil(size * max(width, height) / side)).image
        left = min(max((x1 + x2 - side) / 2, 0), width - side)
        top = min(max((y1 + y2 - side) / 2, 0), height - side)
        scale = image.width / width
        image = image.crop((left * scale, top * scale, (left + side) * scale, (top + side) * scale))
    image.thumbnail((size, size))
    return image


def checksum(data: bytes, sha256: bytes | None = None) -> int:
    """63 bits of a file's SHA-256 (given, if known), to notice later that it was replaced."""
    return int.from_bytes((sha256 or hashlib.sha256(data).digest())[:8]) >> 1
