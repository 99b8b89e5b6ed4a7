"""The figures of the noisy-label experiment."""

from collections.abc import Sequence

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from facegraph.experiments import style
from facegraph.experiments.recognition import CO_MINING, NOISY, TRUE, Comparison


def _title(comparison: Comparison) -> str:
    return f"{comparison.noise.capitalize()} noise ({comparison.rate:.0%})"


def accuracy(comparisons: Sequence[Comparison]) -> Figure:
    """Each arm's mean over the test sets, with a tick for every seed."""
    figure, axes = plt.subplots(1, len(comparisons), sharex=True, sharey=True, squeeze=False)
    figure.set_figheight(2.1)
    for ax, comparison in zip(axes[0], comparisons, strict=True):
        seeds = comparison.by_seed()
        for arm in (NOISY, TRUE):
            ax.axvline(seeds[arm].mean(), c=style.GREY, ls=":", lw=0.8)
        for row, (_, values) in enumerate(seeds.items()):
            ax.plot(values, [row] * len(values), "|", c=style.INK, ms=9, mew=0.8)
            ax.plot(values.mean(), row, "o", c=style.BLUE, ms=5)
            text, at = f"{values.mean():.1f}", (values.max(), row)
            ax.annotate(text, at, (6, 0), textcoords="offset points", va="center", size=7.5)
        ax.set_yticks(range(seeds.shape[1]), seeds.columns)
        ax.set(title=_title(comparison), ylim=(seeds.shape[1] - 0.5, -0.5), xmargin=0.15)
        ax.set_xlabel(f"Accuracy on {' and '.join(comparison.material.tests)} (%), measured")
    return figure


def loss_histograms(comparison: Comparison) -> Figure:
    """Can the loss tell a wrong label from a right one, once training has ended?"""
    figure, axes = plt.subplots(1, 2, sharex=True, sharey=True)
    losses = {arm: comparison.losses(arm) for arm in (NOISY, CO_MINING)}
    bins = np.linspace(0, max(loss.max() for loss in losses.values()), 50).tolist()
    signal = comparison.case.signal
    for ax, (arm, loss) in zip(axes, losses.items(), strict=True):
        ax.hist(loss[signal], bins, color=style.GREEN, alpha=0.55, label="right label")
        ax.hist(loss[~signal], bins, histtype="step", color=style.RED, lw=1.4, label="wrong label")
        ax.set(title=f"{_title(comparison)}: {arm}", xlabel="ArcFace loss")
    axes[0].set_ylabel("Images")
    axes[0].legend(loc="upper left")
    return figure


def selection(comparisons: Sequence[Comparison]) -> Figure:
    """How much of what Co-Mining drops is noise, and how much of the noise it drops."""
    figure, axes = plt.subplots(1, len(comparisons), sharey=True, squeeze=False)
    for ax, comparison in zip(axes[0], comparisons, strict=True):
        history: pd.DataFrame = comparison.runs[CO_MINING][0].trained.history.reset_index()
        mean = history.groupby(history.index * 25 // len(history)).mean()
        step, hits = mean["index"], 100 * mean.noisy_dropped
        ax.plot(step, hits / mean.dropped, c=style.BLUE, label="dropped faces that are noise")
        ax.plot(step, hits / mean.noisy, "--", c=style.ORANGE, label="noise that is dropped")
        ax.axhline(100 * comparison.rate, c=style.GREY, ls=":", label="dropping at random")
        ax.set(title=_title(comparison), xlabel="Training step", ylim=(0, 100))
    axes[0, 0].set_ylabel("Share (%)")
    figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure
