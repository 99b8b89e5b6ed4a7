"""Training the default cleanser on simulated data sets, a few sets a step."""

import copy
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, normalize
from tqdm.auto import trange

from facegraph.core.default import texture
from facegraph.core.default.episodes import Episodes
from facegraph.core.default.first_look import Graphs
from facegraph.core.default.matching import Gallery
from facegraph.core.default.model import Default
from facegraph.core.default.second_look import Reference, Surroundings, doubtful
from facegraph.core.device import pick_device
from facegraph.core.folders import LEAST, Folders
from facegraph.core.population import Population
from facegraph.core.simulate import JUNK, Case, Pool
from facegraph.core.space import Centres, calibrate

STEPS = 15_000
SETS = 2  # in a step
RIGHT = 1.5  # the weight of a right image in the second look: new people's hard photos are new too
PERSON = 4.0  # dropping a real person costs this many times as much as keeping a garbage class


def _bce(logit: Tensor, target: Tensor, weight: Tensor | None = None) -> Tensor:
    return binary_cross_entropy_with_logits(logit, target.float(), weight, reduction="sum")


def _add_strangers(centres: Centres, suspicion: Tensor, count: int) -> Tensor:
    """Add the centres of made-up people: in a large set, some stranger is always near."""
    like = torch.randint(len(suspicion), (count,), device=suspicion.device)
    spread = normalize(centres.total).square().mean(0)
    made = torch.randn(count, len(spread), device=like.device) * (spread + spread.mean()).sqrt()
    made = normalize(made) * centres.total.norm(dim=1, keepdim=True)[like]
    centres.total = torch.cat([centres.total, made])
    centres.mass = torch.cat([centres.mass, centres.mass[like]])
    return torch.cat([suspicion, suspicion.new_full((count,), -8)])


def episode_loss(
    model: Default,
    case: Case,
    known: Population | None,
    rng: np.random.Generator,
    device: torch.device,
    garbage_head: bool = True,
) -> Tensor:
    """The loss of every part of the model on one simulated set."""
    folders = Folders(case.embeddings, case.label, device=device)
    space = calibrate(folders, known, exact=True)
    assert space is not None
    graphs = [Graphs(batch, space) for batch in folders.batches()]
    history, contexts = model.first(graphs)
    states, context = history[-1], contexts[-1]

    def flat(parts: list[Tensor]) -> Tensor:
        return torch.cat([part[g.batch.mask] for g, part in zip(graphs, parts, strict=True)])

    def tensor(array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(device)

    # Where two groups are nearly equal, either is right: the network must keep one, not both.
    owner = case.owner.copy()
    for g in graphs:
        for f, place in zip(g.batch.folders, g.anchor.flatten().tolist(), strict=True):
            people = case.person[folders.members(f)]
            rival, own = (people == people[place]).sum(), (people == owner[f]).sum()
            if JUNK not in (people[place], owner[f]) and rival >= max(2, 0.8 * own):
                owner[f] = people[place]
    rows = np.concatenate([g.batch.rows for g in graphs])
    label, person, owners = tensor(case.label[rows]), tensor(case.person[rows]), tensor(owner)
    real = owners[label] != JUNK
    signal = real & (person == owners[label])
    judged = (real | (not garbage_head)) & (tensor(folders.sizes)[label] >= LEAST)

    loss = torch.zeros((), device=device)
    for share, after in zip((0.1, 0.15, 0.25, 0.7), history, strict=True):
        logit = flat([state.logit[..., 0] for state in after])
        loss = loss + share * _bce(logit[judged], signal[judged])

    at = tensor(np.concatenate([g.batch.folders for g in graphs]))
    measures = torch.cat([texture.measure(g.z, s.p) for g, s in zip(graphs, states, strict=True)])
    grain = texture.describe(measures, texture.usual(measures))
    features = torch.cat([torch.cat([state.folder[:, 0] for state in states]), grain], 1)
    first = model.first.suspicion(features, context)
    with torch.no_grad():
        centres = Centres(space, len(folders))
        for g, state in zip(graphs, states, strict=True):
            centres.add(g.batch, g.z, state.weight[..., 0])
        suspicion = first.new_zeros(len(folders)).index_add(0, at, first) * garbage_head
        reference = Reference.of(graphs, states, 1.0)
        if len(folders) > 30 and rng.random() < 0.2:  # as if it were a sample of a larger set
            suspicion = _add_strangers(centres, suspicion, int(10 ** rng.uniform(2.5, 4.3)))
            chosen = (torch.rand(len(folders), device=device) < 0.6)[reference.folder]
            z, folder, traits = (part[chosen] for part in reference[:3])
            reference = Reference(z, folder, traits, 0.1)
        around = Surroundings(reference, centres, suspicion)
        z = flat([g.z for g in graphs])
        unsure = (judged & doubtful(logit)).nonzero()[:, 0]
        unsure = unsure[torch.randperm(len(unsure), device=device)[:400]]
        seen_images, seen_folders = around(z[unsure], label[unsure]), around(centres.unit(at), at)

    h = flat([state.h for state in states])[unsure]
    again = model.second(logit[unsure], h, seen_images, context)
    loss = loss + _bce(again, signal[unsure], torch.where(signal[unsure], RIGHT, 1))
    junk = owners[at] == JUNK
    cost = tensor(folders.sizes)[at].clamp(max=30) * torch.where(junk, 1, PERSON) / 4
    second = model.garbage(first, features, seen_folders, context)
    if garbage_head:
        loss = loss + 0.3 * _bce(first, junk, cost) + _bce(second, junk, cost)

    owners = torch.cat([owners, owners.new_full((len(suspicion) - len(owners),), -2)])
    usable = (owners != JUNK).nonzero()[:, 0]
    gallery = Gallery(model.matcher, centres, usable)
    removed = (real & (logit < 0)).nonzero()[:, 0]
    removed = removed[torch.randperm(len(removed), device=device)[:150]]
    logits, near = gallery.match(z[removed], label[removed], whole=False)
    loss = loss + 0.1 * _bce(logits, (owners[near] == person[removed, None]) & (logits > -30))
    at = at[~junk]
    logits, near = gallery.match(centres.unit(at), at, whole=True)
    loss = loss + 0.5 * _bce(logits, (owners[near] == owners[at, None]) & (logits > -30))

    # An error in a clean set weighs more: there are few of them, and users notice each.
    emphasis = 1 / (0.6 + float((~signal).float().mean()))
    loss = loss * emphasis / (len(rows) + 600)
    return loss / (loss.detach() + 0.05).sqrt()  # or the hopeless sets would drown the others


def train_default(
    pools: Sequence[Pool],
    *,
    seed: int = 0,
    steps: int | None = None,
    device: str | torch.device = "auto",
    progress: bool = False,
    garbage_head: bool = True,
) -> Default:
    """Train on cleanly labelled pools, and return the running average of the weights.

    Without `garbage_head`, the images of a garbage class simply have target 0, for an ablation.
    """
    steps, where = steps or STEPS, pick_device(device)
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    episodes, model = Episodes(pools, rng), Default().to(where)
    average = copy.deepcopy(model).requires_grad_(False).eval()
    matrices = [p for p in model.parameters() if p.dim() == 2 and min(p.shape) > 2]
    others = [p for p in model.parameters() if p.dim() < 2 or min(p.shape) <= 2]
    optimisers = (
        torch.optim.Muon(matrices, weight_decay=0.05, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(others, betas=(0.9, 0.98), weight_decay=0, fused=True),
    )
    follow = torch.optim.swa_utils.get_ema_multi_avg_fn(max(0.5, 1 - 30 / steps))
    for step in trange(steps, desc="Training", disable=not progress):
        model.zero_grad()
        for _ in range(SETS):
            (episode_loss(model, *episodes.draw(), rng, where, garbage_head) / SETS).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = 3e-3 * min((step + 1) / 50, 1.01 - step / steps)
            optimiser.step()
        follow(list(average.parameters()), list(model.parameters()), step)
    if not garbage_head:
        average.get_parameter("garbage.net.4.bias").fill_(-30)  # the untrained head must not vote
    return average.cpu()
