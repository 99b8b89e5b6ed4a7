"""Training the default's network on simulated data sets, a few sets a step."""

import copy
import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, normalize

from facegraph.core.centres import Centres
from facegraph.core.checkpoints import Checkpoint
from facegraph.core.default.evidence import Similarities
from facegraph.core.default.first_look import State
from facegraph.core.default.network import Network
from facegraph.core.default.training.episodes import Episodes
from facegraph.core.device import pick_device
from facegraph.core.folders import LEAST, Folders
from facegraph.core.people.copies import CopyFinder
from facegraph.core.population import Population
from facegraph.core.simulate import JUNK, Case, Pool
from facegraph.core.space import SAMPLE, calibrate
from facegraph.progress import progress_bar

STEPS = 15_000
SETS = 2  # in a step
ROUND_SHARES = (0.1, 0.15, 0.25, 0.7)  # of the loss, after each round of the first look
RIGHT = 1.5  # the weight of a right image in the second look: new people's hard photos are new too
PERSON = 6.0  # dropping a real person costs this many times as much as keeping a garbage class
LEAST_NOISE = 0.04  # wrong images weigh at least this share of a set, however clean it looks


def _bce(logit: Tensor, target: Tensor, weight: Tensor) -> Tensor:
    return binary_cross_entropy_with_logits(logit, target.float(), weight, reduction="sum")


def add_strangers(centres: Centres, count: int) -> None:
    """Add the centres of made-up people: in a large set, some stranger is always near."""
    space, device = centres.space, centres.mass.device
    size = (100 ** torch.rand(count, 1, device=device)).round()
    tight = (space.same * (0.6 + 0.6 * torch.rand_like(size))).clamp(max=0.95)
    spread = 1 / space.views[:, 2].clamp(0.5) ** 2  # whitening is mild, so some axes stay wider
    made = normalize(torch.randn(count, len(spread), device=device) * spread.sqrt())
    made *= (size + size * (size - 1) * tight).sqrt()
    centres.append(made, size[:, 0])


def _owners(case: Case, folders: Folders, trust: np.ndarray) -> np.ndarray:
    """Each folder's person. Where two groups are nearly equal, it is the one that was chosen."""
    owner = case.owner.copy()
    for f in np.flatnonzero((folders.sizes >= LEAST) & (owner != JUNK)).tolist():
        rows = folders.members(f)
        people = case.person[rows]
        chosen = people[trust[rows].argmax()]
        rival, own = (people == chosen).sum(), (people == owner[f]).sum()
        if chosen != JUNK and rival >= max(2, 0.8 * own):
            owner[f] = chosen
    return owner


def episode_loss(
    network: Network,
    case: Case,
    known: Population | None,
    rng: np.random.Generator,
    device: torch.device,
) -> Tensor | None:
    """The loss on one simulated set, or None if it has nothing to judge."""
    folders = Folders(case.embeddings, case.label, device=device)
    silent = np.concatenate([followers.rows for followers in CopyFinder(folders).votes(folders)])
    folders = folders.without(silent)
    space = calibrate(folders, known, exact=True)
    if space is None or folders.sizes.max() < LEAST:
        return None
    centres, sample_size = Centres(space, len(folders)), SAMPLE
    if len(folders) > 12 and rng.random() < 0.3:  # as if it were far larger than its sample
        sample_size = max(400, int(len(folders.rows) * rng.uniform(0.1, 0.6)))
        if rng.random() < 0.5:
            add_strangers(centres, int(10 ** rng.uniform(2, 3.9)))
    seen, rounds, anchors = [], [], np.zeros(len(case.label))

    def watch(g: Similarities, states: list[State]) -> None:
        seen.append(g.batch.rows)
        rounds.append(torch.cat([state.logit for state in states], -1)[g.batch.mask])
        anchors[g.batch.rows] = g.batch.collect(g.guess[..., 0])

    opinion = network(folders, centres, watch, sample_size)

    def tensor(array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(device)

    rows, owner = np.concatenate(seen), _owners(case, folders, anchors)
    real = owner[case.label] != JUNK  # the garbage head alone answers for the others
    signal = real & (case.person == owner[case.label])
    noise = (real & ~signal)[rows].mean()
    weight = tensor(real * np.where(signal, 1, np.clip(LEAST_NOISE / (noise + 1e-9), 1, 6))).float()
    truth, at, again = tensor(signal), tensor(rows), opinion.doubtful
    loss = _bce(opinion.second, truth[again], (weight * torch.where(truth, RIGHT, 1))[again])
    for share, logit in zip(ROUND_SHARES, torch.cat(rounds).T, strict=True):
        loss = loss + share * _bce(logit, truth[at], weight[at])

    junk, sizes = tensor(owner == JUNK), tensor(folders.sizes)
    cost = sizes.clamp(max=30) * (sizes >= LEAST) * torch.where(junk, 1, PERSON) / 4
    loss = loss + 0.3 * _bce(opinion.suspicion, junk, cost) + _bce(opinion.garbage, junk, cost)

    # An error in a clean set weighs more: there are few of them, and users notice each.
    loss = loss / (0.6 + (~signal[rows]).mean()) / (len(rows) + 600)
    return loss / (loss.detach() + 0.05).sqrt()  # or the hopeless sets would drown the others


def run_key(pools: Sequence[Pool], seed: int, steps: int | None) -> str:
    """A name for what a run depends on, to file its checkpoint under."""
    key = hashlib.sha256(repr((seed, steps or STEPS)).encode())
    for pool in pools:
        key.update(pool.embeddings.tobytes() + pool.person.tobytes())
    return f"default-{key.hexdigest()[:16]}"


def train_default(
    pools: Sequence[Pool],
    *,
    seed: int = 0,
    steps: int | None = None,
    start: Network | None = None,
    device: str | torch.device = "auto",
    checkpoint: Path | None = None,
    progress: bool = False,
) -> Network:
    """Train on cleanly labelled pools, and return the running average of the weights.

    `start` is a trained network to go on from, at a lower learning rate.
    """
    steps, where = steps or STEPS, pick_device(device)
    torch.manual_seed(seed)
    episodes = Episodes(pools, np.random.default_rng(seed))
    network = (copy.deepcopy(start) if start else Network()).to(where).requires_grad_()
    average = copy.deepcopy(network).requires_grad_(False)
    matrices = [p for p in network.parameters() if p.dim() == 2 and min(p.shape) > 2]
    others = [p for p in network.parameters() if p.dim() < 2 or min(p.shape) <= 2]
    optimisers = (
        torch.optim.Muon(matrices, weight_decay=0.05, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(others, betas=(0.9, 0.98), weight_decay=0),
    )
    both = nn.ModuleDict({"network": network, "average": average})
    saver = Checkpoint(checkpoint, run_key(pools, seed, steps), both, optimisers)
    done = saved.record["steps"] if (saved := saver.resume()) else 0
    follow = torch.optim.swa_utils.get_ema_multi_avg_fn(max(0.5, 1 - 30 / steps))
    peak = 1e-3 if start else 3e-3
    for step in progress_bar(range(done, steps), title="Training", show=progress):
        episodes.reseed([seed, step])  # so that a resumed run draws the same sets
        torch.manual_seed(int(episodes.rng.integers(2**62)))
        network.zero_grad()
        for _ in range(SETS):
            if (loss := episode_loss(network, *episodes.draw(), episodes.rng, where)) is not None:
                (loss / SETS).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = peak * min((step + 1) / 50, 1.01 - step / steps)
            optimiser.step()
        follow(list(average.parameters()), list(network.parameters()), step)
        if saver.due:
            saver.save({"steps": step + 1})
    return average.cpu()
