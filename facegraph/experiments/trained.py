"""The methods of Table 2, fitted once and kept.

`python -m facegraph.experiments.trained DATA` refits the weights that ship for SFace.
"""

import argparse
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from facegraph.core import paper, weights
from facegraph.core.baselines import RULES
from facegraph.core.model import Settings
from facegraph.core.simulate import Pool
from facegraph.experiments.data import DataFolder
from facegraph.files import atomic

TRAINING_SETS = ("celeba", "cfp", "junk")


def trained(
    name: str,
    pool: Pool,
    settings: Settings | None = None,
    *,
    cache: Path,
    embedder: str = "sface",
    device: str = "auto",
    progress: bool = False,
) -> paper.Fitted:
    """`paper.fit`, kept in `cache` under its settings and data. An interrupted one resumes."""
    settings = settings or Settings()
    key = paper.run_key(name, pool, settings, embedder)
    file, log, checkpoint = (
        Path(cache) / f"{key}.{end}" for end in ("safetensors", "parquet", "pt")
    )
    if not file.exists():
        fitted = paper.fit(
            name,
            pool,
            settings,
            embedder=embedder,
            device=device,
            checkpoint=checkpoint,
            progress=progress,
        )
        with atomic(log) as partial:
            pd.DataFrame(fitted.history).to_parquet(partial)
        paper.save(fitted, file)
        checkpoint.unlink(missing_ok=True)
    return paper.load(file, embedder)._replace(history=pd.read_parquet(log).to_dict("records"))


def table_2_methods(
    pool: Pool,
    settings: Settings | None = None,
    *,
    cache: Path,
    names: Iterable[str] = paper.NAMES,
    embedder: str = "sface",
    device: str = "auto",
) -> dict[str, paper.Fitted]:
    """These methods, fitted to a pool of train identities, under their titles in Table 2."""
    return {
        paper.NAMES[name]: trained(
            name, pool, settings, cache=cache, embedder=embedder, device=device
        )
        for name in names
    }


def main() -> None:
    parser = argparse.ArgumentParser(description="Refit the paper's methods that ship for SFace.")
    parser.add_argument("data", type=Path, help="a data folder")
    parser.add_argument("--cache", type=Path, help="keep the work here, so that it can resume")
    args = parser.parse_args()
    pool, _ = DataFolder(args.data).pool(TRAINING_SETS, "sface", "train")
    with TemporaryDirectory() as scratch:
        for name in (*RULES, "cl+mt"):
            fitted = trained(name, pool, cache=args.cache or Path(scratch), progress=True)
            file = weights.SHIPPED / f"sface.{name}.safetensors"
            paper.save(fitted, file, data=f"train split of {', '.join(TRAINING_SETS)}")
            print(f"Wrote {file}")


if __name__ == "__main__":
    main()
