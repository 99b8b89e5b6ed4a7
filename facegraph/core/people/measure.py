"""The one measure of "same person", between any two groups of images. A group may be one image.

Its heart is the likeness: the cosine between two centres, over what one person would reach given
how large and how tight the groups are. No fixed cut on that will do, since in some sets strangers
resemble each other. So a small network weighs it against each group's likeness to its nearest
other people, and gives a calibrated logit.
"""

from enum import IntEnum
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, one_hot

from facegraph.core import weights
from facegraph.core.centres import Centres, tightness
from facegraph.core.features import Layout, mlp
from facegraph.core.people.groups import LOOSEST
from facegraph.core.space import SUMMARY, Space

SHIPPED = weights.SHIPPED / "same_person.safetensors"
NEAR = 8  # other folders that a group is set among
TWIN = 0.85  # at this likeness a neighbour is no stranger, and says nothing of how near those get
UNLIKE = 0.4  # two folders that are less alike than this are not worth asking about
STRANGERS = 0.15  # below this likeness, two groups are two people whatever any network says
MOST_TRAINED = 8000  # people in a training set; beyond it, the odds of a pair fall as they multiply
NO_MATCH = -30.0


class Question(IntEnum):
    """Where the two groups come from, which sets the odds before the faces are seen."""

    WITHIN = 0  # two parts of one folder
    FOLDERS = 1  # two folders
    MOVE = 2  # an image rejected from its folder, and another folder


SIDE = Layout(
    log_size=1,
    smallness=1,
    tightness=1,
    reliability=1,
    crowd=4,  # likeness to the nearest stranger, the second, the next two and the rest
    twins=1,  # the share of its neighbours that are not strangers
    strangers=1,  # the share that are
)
PAIR = Layout(
    likeness=1,
    lead=3,  # over the nearest stranger of each side, and over their usual near strangers
    cosine=3,  # plain, and on the space's two scales
    expected=1,
    smaller=SIDE.width,
    larger=SIDE.width,
    question=len(Question),
    log_people=1,
    space=SUMMARY.width,
)


class Groups(NamedTuple):
    """n groups of images, each with its nearest folders."""

    unit: Tensor  # (n, w) the centre's direction
    size: Tensor  # (n,) in equal votes
    tightness: Tensor  # (n,)
    reliability: Tensor  # (n,) the squared cosine expected between the centre and the true one
    folder: Tensor  # (n,) the folder that it comes from, or -1
    near: Tensor  # (n, NEAR) other folders, the most alike first
    likeness: Tensor  # (n, NEAR) to those; -1 where there is none

    def take(self, index: Tensor | slice) -> "Groups":
        return Groups(*(field[index] for field in self))


class SamePerson(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.net = mlp(PAIR.width, 64, 64, 1)

    def forward(self, features: Tensor) -> Tensor:
        return 3 * self.net(features)[..., 0]


@cache
def shipped(device: torch.device) -> SamePerson:
    with torch.inference_mode(False), torch.random.fork_rng(devices=[]):
        model = SamePerson()
        model.load_state_dict(weights.load(SHIPPED)[0])
        return model.to(device).requires_grad_(False)


def _shape(length: Tensor, mass: Tensor, space: Space) -> tuple[Tensor, Tensor, Tensor]:
    """The size, tightness and reliability of sums of unit vectors."""
    size = (mass[:, 0].square() / mass[:, 1].clamp(1e-6)).clamp(1)
    tight = tightness(length, mass, space)
    cosine = (tight * space.same).clamp(LOOSEST, 1)
    return size, tight, cosine / (cosine + (1 - cosine) / size)


class Gallery:
    """The people of the `usable` folders (a mask), for any group to be compared with."""

    def __init__(self, centres: Centres, usable: Tensor) -> None:
        self.centres, self.space, self.index = centres, centres.space, centres.index()
        self.usable = usable & (centres.mass[:, 0] > 0.1)
        self.shapes = _shape(centres.length, centres.mass, self.space)
        people = (self.usable.sum() + 1)[None]
        self.log_people = people.clamp(max=MOST_TRAINED).log() / 5
        self.excess = (people / MOST_TRAINED).log().clamp(0)
        # A folder's neighbours are searched for when it is first asked about.
        self._searched = torch.zeros_like(usable)
        self._near = torch.zeros(len(usable), NEAR, dtype=torch.int64, device=usable.device)
        self._likeness = torch.zeros(len(usable), NEAR, device=usable.device)

    def _neighbours(self, unit: Tensor, reliability: Tensor, own: Tensor) -> tuple[Tensor, Tensor]:
        cosine, near = self.index.nearest(unit, NEAR + 1)
        likeness = (cosine * (reliability[:, None] * self.shapes[2][near]).rsqrt()).clamp(-0.9, 2)
        absent = (near < 0) | (near == own[:, None]) | ~self.usable[near]
        likeness, order = likeness.masked_fill(absent, -1).topk(NEAR, dim=1)
        return near.gather(1, order).clamp(0), likeness

    def folders(self, numbers: Tensor) -> Groups:
        """These folders as groups."""
        size, tight, reliability = (values[numbers] for values in self.shapes)
        if len(new := numbers[~self._searched[numbers]].unique()):
            found = self._neighbours(self.centres.unit(new), self.shapes[2][new], new)
            self._near[new], self._likeness[new] = found
            self._searched[new] = True
        near = self._near[numbers], self._likeness[numbers]
        return Groups(self.centres.unit(numbers), size, tight, reliability, numbers, *near)

    def groups(self, total: Tensor, count: Tensor, folder: Tensor) -> Groups:
        """Any groups: the sums (n, w) of `count` (n,) unit vectors each, from these folders."""
        mass = count.float()[:, None].expand(-1, 2)
        size, tight, reliability = _shape(total.norm(dim=1), mass, self.space)
        unit = normalize(total)
        near = self._neighbours(unit, reliability, folder)
        return Groups(unit, size, tight, reliability, folder, *near)

    def images(self, z: Tensor, folder: Tensor) -> Groups:
        return self.groups(z, torch.ones_like(folder), folder)

    def features(self, a: Groups, b: Groups, question: Question) -> Tensor:
        """(n, PAIR) for n pairs of groups. The order of the two does not matter."""
        cosine = torch.linalg.vecdot(a.unit, b.unit)[:, None]
        alike = likeness(a, b)[:, None]
        (one, one_crowd), (other, other_crowd) = _side(a, b.folder), _side(b, a.folder)
        swap = (a.reliability > b.reliability)[:, None]
        nearest = torch.cat([one_crowd[:, :1], other_crowd[:, :1]], 1)
        usual = (one_crowd + other_crowd).mean(1, keepdim=True) / 2
        return PAIR.join(
            likeness=4 * alike - 2,
            lead=4 * (alike - torch.cat([torch.where(swap, nearest.flip(1), nearest), usual], 1)),
            cosine=torch.cat([2 * cosine, self.space.scaled(cosine)], 1),
            expected=(a.reliability * b.reliability).sqrt()[:, None],
            smaller=torch.where(swap, other, one),
            larger=torch.where(swap, one, other),
            question=one_hot(torch.tensor(question), len(Question)).to(cosine),
            log_people=self.log_people,
            space=self.space.summary(),
        )

    def same_person(self, a: Groups, b: Groups, question: Question) -> Tensor:
        """(n,) the logit that each pair of groups shows one person."""
        logit = shipped(a.unit.device)(self.features(a, b, question))
        return logit - self.excess if question == Question.FOLDERS else logit

    def matches(self, groups: Groups, question: Question, count: int) -> tuple[Tensor, Tensor]:
        """The logits and the folders (n, count) of each group's most alike folders."""
        near = groups.near[:, :count]
        logit = torch.full_like(near, NO_MATCH, dtype=torch.float32)
        i, k = (groups.likeness[:, :count] > UNLIKE).nonzero().T
        logit[i, k] = self.same_person(groups.take(i), self.folders(near[i, k]), question)
        return logit, near


def likeness(a: Groups, b: Groups) -> Tensor:
    cosine = torch.linalg.vecdot(a.unit, b.unit)
    return (cosine * (a.reliability * b.reliability).rsqrt()).clamp(-1, 2)


def _side(groups: Groups, partner: Tensor) -> tuple[Tensor, Tensor]:
    """(n, SIDE) and its crowd (n, 4), leaving out the folder that it is being compared with."""
    present = (groups.likeness > -1) & (groups.near != partner[:, None])
    twin = present & (groups.likeness > TWIN)
    stranger = present & ~twin
    ranked = (groups.likeness.clamp(0) * stranger).sort(1, descending=True).values
    count = stranger.sum(1, keepdim=True)
    rest = ranked[:, 4:].sum(1, keepdim=True) / (count - 4).clamp(1)
    crowd = torch.cat([ranked[:, :2], ranked[:, 2:4].mean(1, keepdim=True), rest], 1)
    features = SIDE.join(
        log_size=groups.size.clamp(max=100).log()[:, None] / 2,
        smallness=2 / groups.size[:, None],
        tightness=groups.tightness.clamp(0, 3)[:, None] - 1,
        reliability=groups.reliability[:, None],
        crowd=4 * crowd - 1,
        twins=twin.sum(1, keepdim=True) / NEAR,
        strangers=count.clamp(max=NEAR - 1) / NEAR,
    )
    return features, crowd
