"""Train a face model on a data set, or measure a model's verification accuracy."""

import argparse
import sys
from collections.abc import Sequence
from dataclasses import fields

from facegraph.errors import FaceGraphError
from facegraph.recognition import Settings, evaluate, train


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m facegraph.recognition", description=__doc__)
    commands = parser.add_subparsers(required=True, dest="command")
    fit = commands.add_parser("train", help="train MobileFaceNet with ArcFace, or resume")
    fit.add_argument("input", help="aligned 112 x 112 faces: a folder, zip, list or RecordIO file")
    fit.add_argument("--out", required=True, help="folder for the checkpoint and model.onnx")
    fit.add_argument("--decisions", help="the output folder of `facegraph clean`, or its decisions")
    for field in fields(Settings):
        flag, text = f"--{field.name.replace('_', '-')}", field.metadata["help"]
        kind, usual = type(field.default), field.default
        fit.add_argument(flag, type=kind, default=usual, metavar="N", help=f"{text} ({usual})")
    test = commands.add_parser("evaluate", help="ten-fold verification accuracy")
    test.add_argument("model", help="an ONNX file, sface or facenet")
    test.add_argument("pairs", help="an InsightFace .bin file, a pair list, or CFP's protocol")
    test.add_argument("--no-flip", action="store_true", help="leave out the mirrored faces")
    for command in (fit, test):
        command.add_argument("--images", help="the folder or zip that a list's paths start from")
        command.add_argument("--device", default="auto", help="auto, cpu, cuda or cuda:N")
    args = parser.parse_args(argv)
    common = {"images": args.images, "device": args.device}
    try:
        if args.command == "train":
            settings = Settings(**{f.name: getattr(args, f.name) for f in fields(Settings)})
            model = train(
                args.input, args.out, settings, decisions=args.decisions, progress=True, **common
            )
            print(f"Wrote {model}, which works as --embedder")
        else:
            folds = evaluate(args.model, args.pairs, flip=not args.no_flip, **common)
            print(f"Accuracy {folds.mean():.2f}%, standard deviation {folds.std():.2f} over folds")
    except (FaceGraphError, OSError) as error:
        parser.exit(1, f"facegraph: {error}\n")
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
