"""The trials behind the settings of Tables S1 and S2. They take about forty minutes on one core.

    python benchmarks/recognition_tuning.py DATA

Each is a run under heavy noise, tested on 70 CelebA people who are held out of training. Most use a
smaller network than the tables do.
"""

import argparse
from dataclasses import replace
from functools import cache

from facegraph.experiments.recognition import CO_MINING, NOISY, TRUE, Comparison, Material
from facegraph.experiments.study import Study
from facegraph.recognition import Settings

BASE = Settings(size=32, width=0.25, batch=128, steps=1000, lr=0.02, weight_decay=5e-3)
TABLES = {"size": 48, "width": 0.5, "steps": 2000, "augment": 1}
TRIALS = [
    (TRUE, {"lr": 0.1, "weight_decay": 5e-4}),
    (TRUE, {}),
    (TRUE, {"lr": 0.007, "weight_decay": 2e-2}),
    (TRUE, {"lr": 0.01, "weight_decay": 1e-2, "width": 0.5, "steps": 600}),  # in equal time
    (NOISY, {}),
    (CO_MINING, {"warmup": 0.1, "ramp": 0.2}),
    (CO_MINING, {"warmup": 0.3, "ramp": 0.3, "t": 1.0}),
    (CO_MINING, {"warmup": 0.3, "ramp": 0.3}),
    (CO_MINING, {"warmup": 0.5, "ramp": 0.1}),
    (TRUE, {"steps": 2400}),
    (NOISY, {"steps": 2400}),
    (TRUE, {"steps": 2400, "augment": 1}),
    (TRUE, {"steps": 2400, "augment": 1, "lr": 0.05, "weight_decay": 1e-3}),
    (NOISY, TABLES),
    (CO_MINING, TABLES | {"warmup": 0.3, "ramp": 0.3, "t": 1.0}),
]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", help="the data folder of the full profile")
    study = Study("recognition_tuning", {"profile": "full", "data": parser.parse_args().data})

    @cache
    def comparison(size):
        material = Material.load(study, ["celeba", "vggface2"], size).held_out()
        return Comparison(material, "heavy", BASE)

    for arm, changes in TRIALS:
        settings = replace(BASE, **changes)
        folds = comparison(settings.size).run(arm, settings).folds["held out"]
        print(f"{folds.mean():.1f}%  {arm} {changes}", flush=True)


if __name__ == "__main__":
    main()
