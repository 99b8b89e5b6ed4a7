"""What became of each folder's images."""

import numpy as np
import pandas as pd

from facegraph import reasons
from facegraph.arrays import tally
from facegraph.runs.lookup import places

OUTCOMES = {
    "kept": (reasons.KEPT, reasons.TOO_FEW),
    "wrong_person": (reasons.WRONG_PERSON,),
    "garbage_class": (reasons.GARBAGE,),
    "duplicate": (reasons.DUPLICATE,),
    "unusable": (reasons.NO_FACE, reasons.TOO_SMALL, reasons.UNREADABLE, reasons.INVALID),
}


def count_outcomes(decisions: pd.DataFrame, folders: pd.DataFrame) -> pd.DataFrame:
    """`folders` with a count for each outcome, from categorical `label`, `reason` and `new_label`.

    The outcomes add up to `images`, and `moved` is a part of `wrong_person`. The noise rate is the
    share of wrong people and garbage among the images that had a usable face.
    """
    label = decisions.label.array.codes
    names = decisions.label.cat.categories
    at = places(folders.label, names)

    def count(rows: pd.Series) -> np.ndarray:
        return tally(label[rows.to_numpy()], len(names) + 1)[at]  # -1 gets 0

    counts = {name: count(decisions.reason.isin(among)) for name, among in OUTCOMES.items()}
    moved = count((decisions.reason == reasons.WRONG_PERSON) & (decisions.new_label != ""))
    table = folders.assign(images=sum(counts.values()), **counts, moved=moved)
    empty = (table.images > 0) & (table.images == table.unusable)
    table["review"] = table.review.mask(empty, reasons.NOTHING_USABLE)
    noise = table.wrong_person + table.garbage_class
    return table.assign(noise_rate=(noise / (table.images - table.unusable)).astype(np.float32))
