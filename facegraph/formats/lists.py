"""Tables and lists of image paths and labels."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from facegraph.errors import FaceGraphError
from facegraph.formats import tables
from facegraph.formats.dataset import Dataset, Images, as_text, check_counts, ignore, make_table
from facegraph.formats.names import spelling
from facegraph.formats.trees import IMAGE, FolderImages

NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
FILE = ".*" + IMAGE
COLUMNS = rf"\t|^{NUMBER}(?:\s+{NUMBER})+$|\s\d*\.\d+$"  # several values, not one label
# One line of each form. A file is of the first form that most of its opening lines fit.
FORMS = {
    "lmk.tsv": rf"(?P<path>{FILE})(?P<values>(?:\s+{NUMBER}){{14}})",
    "InsightFace .lst": rf"[01]\t(?P<path>{FILE})\t(?P<label>[^\t]+)(?P<values>(?:\t{NUMBER})*)",
    "MXNet .lst": rf"\d+\t(?P<label>{NUMBER})(?:\t{NUMBER})*\t(?P<path>[^\t]+)",
    "path, tab, label": rf"(?P<path>{FILE}) *\t\s*(?P<label>[^\t]+)",
    "path label": rf"(?P<path>{FILE})\s+(?P<label>\S.*)",
    "path,label": rf'"?(?P<path>{FILE})"?\s*[,;]\s*"?(?P<label>[^",;]+)"?',
    "label, tab, path": rf"(?P<label>[^\t]+)\t\s*(?P<path>{FILE})",
    "label path": rf"(?P<label>[^\s/\\]+)\s+(?P<path>{FILE})",
    "path": rf"(?P<path>.*[/\\]{FILE})",
    "any path label": r"(?P<path>.*\S)\s+(?P<label>\S+)",
}


def _extract(lines: pd.Series, pattern: str) -> pd.DataFrame:
    found = pc.extract_regex(pa.array(lines), f"^(?:{pattern})$")
    columns = {field.name: as_text(pc.struct_field(found, field.name)) for field in found.type}
    return pd.DataFrame(columns).set_axis(lines.index)


def read_list(file: Path, images: Images | None) -> Dataset:
    """A table with a header, or a list in one of the FORMS."""
    if file.suffix.lower() in tables.PARQUET:
        return from_frame(tables.read_table(file), images, file)
    lines = tables.read_lines(file)
    if lines.empty:
        raise FaceGraphError(f"{file} is empty")
    cells = lines.head(50).str.split(r"[,;\t|]", regex=True).explode().map(tables.plain_name)
    if cells.isin(tables.PATH).any():
        return from_frame(tables.read_table(file, tables.PATH + tables.LABEL), images, file)

    lines = lines[~lines.str.match(r"#(\s|$)")]
    if len(lines) and set(map(tables.plain_name, lines.iloc[0].split())) & {"path", "label"}:
        lines = lines if lines.head(1).str.contains(IMAGE).any() else lines.iloc[1:]  # a header
    form = _form(lines, file)
    rows = _extract(lines, FORMS[form])
    if form == "path label":  # a name with no extension is still a path
        rows = rows.mask(rows.path == "", _extract(lines[rows.path == ""], FORMS["any path label"]))
    if (odd := rows.path == "").any():
        line = odd.idxmax()
        raise FaceGraphError(
            f"{file}, line {line}: {lines[line][:80]!r} is not in the form of the others ({form})"
        )
    if (
        form.endswith("path label")
        and (
            wide := rows.label.str.contains(COLUMNS) | rows.path.str.contains(IMAGE + r'"?\t')
        ).any()
    ):
        raise FaceGraphError(
            f"{file}, line {wide.idxmax()} has more than a path and a label: add a header that"
            " names the columns, with commas or tabs between them"
        )
    if "label" not in rows:  # the class is the folder
        folder = r"(?:.*[/\\])?(?P<label>[^/\\]+)[/\\][^/\\]+"
        rows["label"] = _extract(rows.path, folder).label
    elif form == "MXNet .lst":
        rows["label"] = rows.label.str.replace(r"\.0*$", "", regex=True)
    dataset = from_paths(rows.path, rows.label, images, file)
    if "values" in rows and (rows["values"] != "").any():
        dataset.boxes, dataset.landmarks = _geometry(rows["values"], form == "lmk.tsv", file)
    return dataset


def _form(lines: pd.Series, file: Path) -> str:
    """The first form that fits most of the opening lines."""
    if file.name in FORMS:
        return file.name
    head = lines.head(50)
    for form, pattern in FORMS.items():
        if len(head) and (_extract(head, pattern).path != "").mean() >= 0.5:
            return form
    raise FaceGraphError(
        f"{file} is not a known list: expected a header with the columns path and label, or lines"
        " such as 'Ada/1.jpg Ada'"
    )


def _geometry(values: pd.Series, interleaved: bool, file: Path) -> tuple[np.ndarray, np.ndarray]:
    """Boxes and landmarks. lmk.tsv alternates x and y; InsightFace has five x, then five y."""
    counts = values.str.count(r"\S+")
    if (odd := ~counts.isin([0, 4, 14])).any():
        raise FaceGraphError(
            f"{file}, line {odd.idxmax()}: expected 4 box values and 10 landmark values"
        )
    words = pc.list_flatten(pc.utf8_split_whitespace(pa.array(values[counts > 0].str.strip())))
    numbers = np.full((len(values), 14), np.nan, np.float32)
    numbers[np.arange(14) < counts.to_numpy()[:, None]] = words.cast(pa.float32())
    points = numbers[:, 4:]
    return numbers[:, :4], points.reshape(-1, 5, 2) if interleaved else points.reshape(-1, 2, 5).mT


def from_frame(frame: pd.DataFrame, images: Images | None, file: Path | None = None) -> Dataset:
    """A table with a column of paths and one of labels."""
    source = file or "the table"
    paths = tables.need_column(frame, tables.PATH, source)
    return from_paths(paths, tables.need_column(frame, (*tables.LABEL, "id"), source), images, file)


def from_paths(paths: Any, labels: Any, images: Images | None, file: Path | None = None) -> Dataset:
    """Listed images, looked for in `images`, or else beside the list or in the working folder."""
    paths, labels = as_text(paths, "paths"), as_text(labels)
    check_counts(paths=len(paths), labels=len(labels))
    if paths.empty:
        raise FaceGraphError(f"{file or 'the table'} lists no images")
    if paths.str.match(r"(?i)https?://").mean() > 0.5:
        raise FaceGraphError(f"{file or 'the table'} lists URLs: `facegraph prepare` fetches them")
    table = make_table(paths.str.replace("\\", "/").str.removeprefix("./"), labels)
    ignore(table, table.path == "", "it has no path")
    ignore(table, table.label.isin(tables.ERRORS), "its label is a spreadsheet's error")
    ignore(table, table.duplicated(["path", "label"]), "it is listed twice")
    if not table.label.str.isascii().all():  # two encodings of one accent are one person
        table["label"] = table.label.groupby(spelling(table.label)).transform("first")
    beside = [file.parent, file.parent / "images", file.with_suffix("")] if file else []
    places = [images] if images else [FolderImages(p.absolute()) for p in (*beside, Path())]
    return Dataset(table, locate(table.path, places))


def locate(paths: pd.Series, places: list[Any]) -> Images:
    """The place that has the most of a sample of these paths."""
    sample = paths.iloc[:: max(1, len(paths) // 200)].tolist()
    hits = [sum(map(p.exists, sample)) if hasattr(p, "exists") else 1 for p in places]
    if not max(hits):
        raise FaceGraphError(
            f"the listed images, such as {sample[0]!r}, are not in {places[0].source}:"
            " name the folder or zip that the paths start from with --images"
        )
    return places[hits.index(max(hits))]
