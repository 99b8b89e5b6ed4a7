"""Which folders and faces to show, most doubtful first."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from facegraph import reasons
from facegraph.arrays import slices
from facegraph.runs.lookup import places
from facegraph.runs.report.pictures import pictures
from facegraph.runs.run import Run

SIDE = 88  # pixels of a thumbnail
ANCHORS = 3  # surest faces among the kept, to show who the folder's person is
LEADING = 5  # folders of each urgent kind that go before all others
CLOSE = (0.2, 0.8)  # a score between these is a close call
SCORED = (reasons.KEPT, reasons.WRONG_PERSON, reasons.GARBAGE)
NO_PICTURE = (reasons.UNREADABLE, reasons.IGNORED)

Face = dict[str, Any]  # a row of the decisions, with its `picture`


@dataclass
class Card:
    """One folder: the faces shown, and how many there are in all."""

    label: str
    review: str
    merged_into: str
    garbage: bool
    kept: list[Face]
    removed: list[Face]
    kept_count: int
    removed_count: int
    moved_count: int
    close_calls: int
    partner: list[Face] = field(default_factory=list)  # from the folder that it merges into


def by_need(run: Run, count: int) -> list[str]:
    """The labels that most need a look, by the number of wrong decisions to expect in them.

    The most doubtful of the flagged, the dropped and the merged folders come first: a few of each
    kind, so that in a large set no kind crowds out the others.
    """
    table, folders = run.read(["label", "keep", "score", "reason"]), run.folders
    labels = table.label.cat.categories
    sums = np.zeros(len(labels) + 1)  # the last is for -1
    for part in (table[rows] for rows in slices(len(table))):
        score = part.score.to_numpy(np.float32)
        doubt = np.nan_to_num(np.minimum(score, 1 - score), copy=False)
        doubt[~part.keep.to_numpy(bool)] += 0.02
        doubt *= part.reason.isin(SCORED).to_numpy()
        sums += np.bincount(part.label.cat.codes, doubt, len(sums))
    kinds = [folders.garbage > 0.5, folders.review != "", folders.merged_into != ""]
    ranking = pd.DataFrame({"label": folders.label, "kind": np.select(kinds, [2, 3, 1])})
    ranking["doubt"] = sums[places(folders.label, labels)]
    ranking = ranking.sort_values("doubt", ascending=False, kind="stable")
    ranking.loc[ranking.groupby("kind").cumcount() >= LEADING, "kind"] = 0
    return ranking.sort_values("kind", ascending=False, kind="stable").label[:count].tolist()


def make_cards(run: Run, labels: Sequence[str], limit: int) -> list[Card]:
    """Cards for these labels, with up to `limit` faces a side."""
    about = run.folders[run.folders.label.isin(labels)].set_index("label")
    rows = run.folder([*labels, *about.merged_into[about.merged_into != ""]])
    rows = rows[~rows.reason.isin(NO_PICTURE)].sort_values("score", ascending=False, kind="stable")
    rows["scored"] = rows.reason.isin(SCORED)
    rows["close"] = rows.scored & rows.score.between(*CLOSE)
    members, keep, close = rows.groupby("label").indices, rows.keep.values, rows.close.values
    moved = ~keep & (rows.new_label != "").to_numpy()
    garbage = (rows.reason == reasons.GARBAGE).to_numpy()
    copy = (rows.reason == reasons.DUPLICATE).to_numpy()
    faces: dict[int, Face] = {}

    def pick(chosen: np.ndarray) -> list[Face]:
        return [faces.setdefault(row, {}) for row in chosen]

    cards: list[Card] = []
    nobody = np.array([], int)
    for label in labels:
        own = members.get(label, nobody)
        kept, removed = own[keep[own]], own[~keep[own]]
        anchors = min(ANCHORS, limit // 3)
        shown = np.r_[kept[:anchors], kept[max(anchors, len(kept) - limit + anchors) :]]
        rejects = removed[np.argsort(copy[removed], kind="stable")][:limit]
        card = Card(
            label,
            about.review[label],
            about.merged_into[label],
            bool(garbage[own].any()),
            pick(shown),
            pick(rejects),
            len(kept),
            len(removed),
            int(moved[own].sum()),
            int(close[own].sum()),
        )
        card.partner = pick(members.get(card.merged_into, nobody)[:ANCHORS])
        cards.append(card)
    for face, row in zip(faces.values(), rows.iloc[list(faces)].to_dict("records"), strict=True):
        face.update(row)
    drawn = pictures(run.images, list(faces.values()), SIDE)
    for face, picture in zip(faces.values(), drawn, strict=True):
        face["picture"] = picture
    return cards
