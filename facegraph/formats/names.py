"""Users' text as file names, and as keys to match on."""

import os
import re

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from facegraph.formats.dataset import as_text

_WINDOWS = r'|[<>:"|?*]|[. ]$|^(?=(?i:con|prn|aux|nul|com\d|lpt\d)(\.|$))'
_UNSAFE = re.compile(r"[/\\\x00-\x1f]|^\." + (_WINDOWS if os.name == "nt" else ""))
_LONGEST = 240  # bytes, which leaves room for a number that tells two names apart


def safe_name(text: str) -> str:
    """One file name that is not hidden and cannot lead out of its folder."""
    name = _UNSAFE.sub("_", text) or "_"
    if len(name.encode()) <= _LONGEST:
        return name
    suffix = os.path.splitext(name)[1][:8]
    return name.encode()[: _LONGEST - len(suffix.encode())].decode(errors="ignore") + suffix


def spelling(text: pd.Series) -> pd.Series:
    """Text without the differences that nobody sees: in spaces, accents and slashes."""
    composed = as_text(pc.utf8_normalize(pa.array(text), "NFC")).set_axis(text.index)
    return (
        composed.str.replace("\u00a0", " ")
        .str.strip()
        .str.replace("\\", "/")
        .str.removeprefix("./")
    )
