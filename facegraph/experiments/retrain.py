"""Retrain the default cleanser: `python -m facegraph.experiments.retrain DATA`."""

import argparse
from pathlib import Path

import torch

from facegraph.core import default, weights
from facegraph.core.default.training import train_default
from facegraph.core.population import SHIPPED_POPULATION, Population
from facegraph.experiments.data import DataFolder

SETS = ("celeba", "cfp", "vggface2")
EMBEDDERS = ("sface", "dlib")


def main() -> None:
    parser = argparse.ArgumentParser(description="Retrain the default on the train identities.")
    parser.add_argument("data", type=Path, help="a data folder")
    parser.add_argument("--out", type=Path, help="write here, and leave the shipped files alone")
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--embedders", nargs="+", default=EMBEDDERS)
    parser.add_argument("--steps", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-garbage-head", action="store_true", help="for the ablation")
    args = parser.parse_args()
    data = DataFolder(args.data)
    torch.set_flush_denormal(True)
    groups = [[name] for name in args.sets] + [args.sets] * (len(args.sets) > 1)
    pools = [data.pool([*names, "junk"], e)[0] for names in groups for e in args.embedders]
    model = train_default(
        pools,
        seed=args.seed,
        steps=args.steps,
        progress=True,
        garbage_head=not args.no_garbage_head,
    )
    default.save(model, args.out or default.SHIPPED)
    if not args.out:
        population = Population.fit(data.pool([*args.sets, "junk"], "sface")[0])
        weights.save(SHIPPED_POPULATION, population._asdict(), {"embedder": "sface"})


if __name__ == "__main__":
    main()
