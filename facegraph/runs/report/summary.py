"""The totals, always counted from the decisions so that they add up to the inputs."""

import textwrap
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from facegraph import reasons
from facegraph.arrays import tally
from facegraph.runs.run import Run
from facegraph.words import counted

REVIEWED = 5  # folders named in the summary


class Totals(NamedTuple):
    inputs: int
    reasons: dict[str, int]  # those that occur, in the order of reasons.ALL
    moved: int
    sentences: list[str]


def title(run: Run) -> str:
    """The name of what was cleaned."""
    if "source" in run.folders:
        return ", ".join(run.folders.source[run.folders.source != ""].unique())
    return Path(run.settings.get("source") or "Embeddings").name


def made_with(run: Run) -> str:
    given = {"embedder": "unknown"} | {name: value for name, value in run.settings.items() if value}
    names = ("method", "embedder", "device")
    return ", ".join(f"{name} {given[name]}" for name in names if name in given)


def size(labels: pd.Series) -> str:
    """How many images and people a cleaned set has, from each row's label as categories."""
    counts = tally(labels.array.codes, len(labels.cat.categories))
    counts = counts[labels.cat.categories != ""]
    people = counted(int(np.count_nonzero(counts)), "person", "people")
    return f"{counted(int(counts.sum()), 'image')} of {people}"


def totals(run: Run) -> Totals:
    decisions, folders = run.read(["label", "keep", "reason", "new_label"]), run.folders
    names = decisions.reason.cat.categories
    counts = pd.Series(tally(decisions.reason.array.codes, len(names)), names)
    placed = decisions.new_label != ""
    sentences = [
        f"The cleaned set has {size(decisions.new_label)}, from"
        f" {counted(len(decisions), 'input')} in {counted(len(folders), 'folder')}."
    ]
    if merged := (folders.merged_into != "").sum():
        sentences.append(f"{counted(merged, 'folder was', 'folders were')} merged into another.")
    if dropped := decisions.label[decisions.reason == reasons.GARBAGE].nunique():
        sentences.append(f"{counted(dropped, 'folder was', 'folders were')} dropped as garbage.")
    found = {reason: int(counts[reason]) for reason in reasons.ALL if counts.get(reason)}
    return Totals(len(decisions), found, int((placed & ~decisions.keep).sum()), sentences)


def as_text(run: Run) -> str:
    total, folders = totals(run), run.folders
    lines = [
        textwrap.fill(text, 100, break_long_words=False, break_on_hyphens=False)
        for text in (*run.notes, *total.sentences)
    ]
    width = len(f"{total.inputs:,}")
    for reason, count in total.reasons.items():
        line = f"  {reason:<17} {count:>{width},} {count / total.inputs:>7.1%}"
        if reason == reasons.WRONG_PERSON and total.moved:
            line += f"  ({total.moved:,} moved to the right folder)"
        lines.append(line)
    if "device" in run.settings:
        lines.append(f"Cleaned with {made_with(run)}.")
    if len(review := folders[folders.review != ""]):
        lines.append(f"{counted(len(review), 'folder')} to review:")
        lines += [f"  {row.label!r}: {row.review}" for row in review[:REVIEWED].itertuples()]
        if len(review) > REVIEWED:
            lines.append(f"  and {len(review) - REVIEWED:,} more")
    return "\n".join(lines)
