"""Find the wrong faces in a data set, and write the decisions and a report to review."""

import os
import shlex
from argparse import ArgumentParser, Namespace

from facegraph.cli.prepare import add_photo_options


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "source",
        metavar="INPUT",
        help="a folder or zip with a folder per person, a table or list of paths and labels,"
        " RecordIO, or embeddings (.npz, .npy, .bin)",
    )
    add("--out", required=True, metavar="DIR", help="where to write, outside the input")
    add(
        "--method",
        default="default",
        metavar="NAME|WEIGHTS",
        help="one of the paper's methods or a file from `facegraph train`, in place of the default",
    )
    add(
        "--no-reconcile",
        dest="reconcile",
        action="store_false",
        help="judge each folder alone: no merges, moves or duplicates",
    )
    add_photo_options(parser)
    add("--images", metavar="PATH", help="the folder or zip that listed paths start from")
    add("--labels", metavar="FILE", help="a label per embedding (.txt, .npy, .csv, .meta)")
    add("--paths", metavar="FILE", help="a path per embedding")
    add("--width", type=int, help="of the embeddings in a raw float32 file")
    add("--quiet", dest="progress", action="store_false", help="show no progress bars")


def run(args: Namespace) -> None:
    from facegraph.api import clean

    result = clean(**{name: value for name, value in vars(args).items() if name != "handler"})
    form = "" if result.images else " --format list"
    print(result.summary())
    print(f"Review: open {os.path.join(args.out, 'report.html')}")
    print(f"Export: facegraph export {shlex.quote(args.out)} --out cleaned{form}")
