"""Training the measure of "same person" on pairs of groups from simulated data sets.

Random halves of a folder match far better than two sources of one person do. So people are also
cut where their photos differ most, as between a bare face and sunglasses, and given new looks.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, normalize

from facegraph.core.centres import Centres
from facegraph.core.default.training.episodes import Episodes
from facegraph.core.default.training.loop import add_strangers
from facegraph.core.default.training.sources import log_uniform
from facegraph.core.folders import Folders
from facegraph.core.people.groups import splits
from facegraph.core.people.measure import UNLIKE, Gallery, Groups, Question, SamePerson
from facegraph.core.population import Population
from facegraph.core.simulate import JUNK, Case, Pool
from facegraph.core.space import Space, calibrate
from facegraph.progress import progress_bar

SETS = 3000
STEPS = 6000
PEOPLE = 70  # the most that are cut or planted in one set
WRONG_MERGE = 2.0  # the weight of two different folders: more people mean more look-alikes
Example = tuple[Tensor, Tensor, Tensor]  # features, whether one person, weight


class Scene:
    """One simulated set, as each person's images in the set's own space."""

    def __init__(self, case: Case, space: Space, folders: Folders, rng: np.random.Generator):
        self.rng, self.space = rng, space
        z = space.project(folders.load(slice(None)))[0]
        self.disguise = normalize(torch.randn(z.shape[1]), dim=0)
        self.shared = float(rng.choice([0, rng.uniform(0.3, 0.8)]))  # how far changes go that way
        owners = [p for p in np.unique(case.owner) if p != JUNK]
        self.people = [z[rng.permutation(np.flatnonzero(case.person == p))[:80]] for p in owners]
        self.outsiders = z[~np.isin(case.person, owners) | (case.person == JUNK)]

    def cut(self, z: Tensor) -> list[Tensor]:
        """One person's images as two or more folders."""
        rng = self.rng
        if len(z) >= 5 and rng.random() < 0.5:
            sides, likeness = splits((z @ z.T)[None], torch.ones(1, len(z), dtype=torch.bool), 4)
            if likeness.min() < 1:
                side = sides[0, rng.choice((likeness[0] < 1).nonzero()[:, 0].numpy())]
                return [z[side], z[~side]]
        parts = list(z.tensor_split(min(len(z), round(log_uniform(rng, 1.6, 7)))))
        if rng.random() < 0.5:
            parts[0] = self.changed(parts[0])
        return parts

    def changed(self, z: Tensor) -> Tensor:
        """As from another source or age, or in a disguise that other people wear too."""
        own, blur = normalize(torch.randn(z.shape[1]), dim=0), normalize(torch.randn_like(z))
        shift = normalize(own.lerp(self.disguise, self.shared), dim=0) * self.space.same**0.5
        amount = self.rng.uniform(0.2, 1)
        return normalize(z + amount * (shift + self.rng.random() * blur))

    def gallery(self, folders: list[Tensor]) -> Gallery:
        centres = Centres(self.space, 0)
        sizes = torch.tensor([float(len(z)) for z in folders])
        centres.append(torch.stack([z.sum(0) for z in folders]), sizes)
        if len(folders) > 25 and self.rng.random() < 0.2:
            add_strangers(centres, int(10 ** self.rng.uniform(2, 3.9)))
        return Gallery(centres, torch.ones(len(centres), dtype=torch.bool))

    def across(self) -> Iterator[Example]:
        """Folders against their nearest folders, and loose images against theirs."""
        rng, folders, owners, loose, shown = self.rng, [], [], [], []
        share = log_uniform(rng, 0.02, 0.6)
        most = 1000 if rng.random() < 0.7 else 12  # as in a set with a long tail of lone photos
        for person, z in enumerate(self.people):
            if len(z) > 3 and rng.random() < 0.5:
                loose.append(z[:1])
                shown.append(person)
                z = z[1:]
            z = self.changed(z) if rng.random() < share / 4 else z
            for part in self.cut(z) if rng.random() < share and len(z) > 1 else [z]:
                folders.append(
                    part[: max(1, int(most ** rng.random() ** 2))] if most < 99 else part
                )
                owners.append(person)
        gallery = self.gallery(folders)
        owner = torch.full((len(gallery.usable),), -2)
        owner[: len(owners)] = torch.tensor(owners)
        groups = gallery.folders(torch.arange(len(folders)))
        yield _nearest(gallery, groups, owner[: len(folders)], owner, Question.FOLDERS, 4)
        strangers = self.outsiders[rng.permutation(len(self.outsiders))[: 2 * len(loose) + 2]]
        z = torch.cat([*loose, strangers])
        who = torch.tensor([*shown, *[-1] * len(strangers)], dtype=torch.int64)
        if len(z):
            images = gallery.images(z, torch.full((len(z),), -1))
            yield _nearest(gallery, images, who, owner, Question.MOVE, 2)

    def within(self) -> Iterator[Example]:
        """The two sides of folders, of which some hold a second person."""
        rng, people = self.rng, self.people
        if len(people) < 2:
            return
        centres = normalize(torch.stack([z.sum(0) for z in people]))
        ranked = (centres @ centres.T).fill_diagonal_(-2).argsort(1, descending=True)[:, :-1]
        guests = set(rng.permutation(len(people))[: max(1, len(people) // 5)].tolist())
        hosts = [p for p in range(len(people)) if p not in guests]
        gallery = self.gallery([people[p] for p in hosts])
        sides, same, folder = [], [], []
        for f, host in list(enumerate(hosts))[:PEOPLE]:
            z = people[host][: max(2, round(len(people[host]) * rng.uniform(0.3, 1.5)))]
            other, own = z[:0], len(z)
            if rng.random() < 0.25:
                # Mostly a guest who has no folder, and often the one who resembles the host most.
                able = [p for p in ranked[host].tolist() if p in guests or rng.random() < 0.1]
                guest = able[
                    int(rng.integers(min(3, len(able)) if rng.random() < 0.4 else len(able)))
                ]
                other = people[guest][: max(2, round(own * rng.uniform(0.05, 1)))]
            if own > 1 and rng.random() < 0.15:  # a folder of two
                sides += [z[:1], other[:1] if len(other) else z[1:2]]
                same.append(not len(other))
                folder.append(f)
            z = torch.cat([z, other])
            cuts, likeness = splits((z @ z.T)[None], torch.ones(1, len(z), dtype=torch.bool), 4)
            if likeness.min() < 1:
                side = cuts[0, likeness.argmin()]
                foreign = (torch.arange(len(z)) >= own).float()
                sides += [z[side], z[~side]]
                same.append(bool((foreign[side].mean() - foreign[~side].mean()).abs() < 0.5))
                folder.append(f)
        if sides:
            total = torch.stack([z.sum(0) for z in sides])
            count = torch.tensor([len(z) for z in sides])
            groups = gallery.groups(total, count, torch.tensor(folder).repeat_interleave(2))
            halves = groups.take(slice(0, None, 2)), groups.take(slice(1, None, 2))
            features = gallery.features(*halves, Question.WITHIN)
            yield features, torch.tensor(same), torch.ones(len(same))


def _nearest(
    gallery: Gallery, groups: Groups, person: Tensor, owner: Tensor, question: Question, count: int
) -> Example:
    i, k = (groups.likeness[:, :count] > UNLIKE).nonzero().T
    near = groups.near[i, k]
    same = person[i] == owner[near]
    weight = torch.where(same | (question != Question.FOLDERS), 1, WRONG_MERGE)
    return gallery.features(groups.take(i), gallery.folders(near), question), same, weight / 2


def examples(case: Case, known: Population | None, rng: np.random.Generator) -> Iterator[Example]:
    folders = Folders(case.embeddings, case.label)
    if (space := calibrate(folders, known, exact=True)) is not None:
        scene = Scene(case, space, folders, rng)
        if scene.people:
            yield from scene.across()
            yield from scene.within()


def train_measure(
    pools: Sequence[Pool],
    *,
    seed: int = 0,
    sets: int = SETS,
    steps: int = STEPS,
    progress: bool = False,
) -> SamePerson:
    """Draw pairs from `sets` simulated sets, then fit the measure to them."""
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    episodes = Episodes(pools, rng)
    drawn = [
        example
        for _ in progress_bar(range(sets), title="Pairs", show=progress)
        for example in examples(*episodes.draw(), rng)
    ]
    features, same, weight = (torch.cat(part) for part in zip(*drawn, strict=True))
    model = SamePerson()
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, total_steps=steps)
    for _ in progress_bar(range(steps), title="Training", show=progress):
        some = torch.randint(len(same), (1024,))
        logit = model(features[some])
        optimiser.zero_grad()
        binary_cross_entropy_with_logits(logit, same[some].float(), weight[some]).backward()
        optimiser.step()
        schedule.step()
    return model
