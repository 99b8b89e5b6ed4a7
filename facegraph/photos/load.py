"""The one image loader: bytes of any format that Pillow decodes, to upright 8-bit RGB."""

import io
import math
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
        raise FaceGraphError(f"cannot decode it: {what}") from None
    except Image.DecompressionBombError:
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
    if image.getexif().get(0x0112) in (5, 6, 7, 8):
        width, height = height, width
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip to white
        image = image.convert("I").point(lambda value: value / 257).convert("L")
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return Picture(image if image.mode == "RGB" else image.convert("RGB"), (width, height), note)
