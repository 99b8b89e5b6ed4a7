"""Is this image, or this folder, the person of another folder? Used to move and to merge."""

import torch
from torch import Tensor, nn

from facegraph.core.default.first_look import mlp
from facegraph.core.search import Index
from facegraph.core.space import Centres

CANDIDATES = 3  # the nearest centres, which are judged
BACKGROUND = 4  # the next ones, which show how near a stranger gets in a set of this size


class Matcher(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.net = mlp(3 + 3 + 2 * 3 + 3 + 5, 48, 48, 1)


class Gallery:
    """The centres of the `usable` folders, ready to be matched against."""

    def __init__(self, matcher: Matcher, centres: Centres, usable: Tensor) -> None:
        self.matcher, self.space, self.traits = matcher, centres.space, centres.traits()
        self.usable = usable
        self.index = Index(centres.unit(usable))

    def match(self, z: Tensor, folder: Tensor, whole: bool) -> tuple[Tensor, Tensor]:
        """The logits and folders (n, CANDIDATES) of the best matches for unit vectors z (n, w).

        They are images from `folder`, or its centre if `whole`. No match has the logit -30.
        """
        cosine, near = self.index.nearest(z, CANDIDATES + BACKGROUND + 1)
        near = self.usable[near]
        cosine, order = cosine.masked_fill(near == folder[:, None], -1).sort(1, descending=True)
        near = near.gather(1, order[:, :CANDIDATES])
        background = cosine[:, CANDIDATES:-1].clamp(0).mean(1, keepdim=True)
        cosine = cosine[:, :CANDIDATES]
        theirs = self.traits[near]
        ours = self.traits[folder] if whole else z.new_tensor([0.0, 1, 1]).expand(len(z), 3)
        ours = ours[:, None].expand_as(theirs)
        # The cosine that one person would reach, given how large and tight the two groups are.
        expected = (self._reliability(ours) * self._reliability(theirs)).sqrt()
        ratio = (cosine / expected).clamp(-1, 2)
        cosines = torch.stack([cosine, background.expand_as(cosine), cosine - background], -1)
        parts = [
            ours,
            theirs,
            self.space.scaled(cosines),
            torch.stack([3 * ratio - 2, expected, cosine], -1),
            self.space.summary().expand(*cosine.shape, -1),
        ]
        logit = 3 * self.matcher.net(torch.cat(parts, -1))[..., 0]
        return logit.masked_fill(cosine <= -1, -30), near

    def _reliability(self, traits: Tensor) -> Tensor:
        tight = (traits[..., 2] * self.space.same).clamp(0.05, 1)
        return tight / (tight + (1 - tight) * traits[..., 1])
