"""Feature statistics that change hands in training, so that a network expects them to move."""

from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from adapt.models import norms
from adapt.models.resnet import Layers

_STAGE_ENTRANCES = tuple(f"backbone.layer{stage}.0" for stage in (2, 3, 4))
_CHANCE = 0.5


def with_own_statistics(layers: Layers, shares: Tensor) -> Layers:
    """The backbone mixes each picture's own statistics in, as GeOS+ will when it answers."""
    mixed = norms.OwnMixedIn(shares, into_batch=True)

    def norm(
        x: Tensor, weights: norms.Weights, layer: str, epsilon: float = norms.EPSILON
    ) -> Tensor:
        return (mixed if layer.startswith("backbone.") else layers.norm)(x, weights, layer, epsilon)

    return replace(layers, norm=norm)


@dataclass(frozen=True)
class MixingStyles(Layers):
    """Between stages, a picture may take on another's mean and spread (Zhou et al., 2021)."""

    generator: torch.Generator = field(kw_only=True)

    def block(self, x: Tensor, name: str, stride: int = 1) -> Tensor:
        return super().block(self._mixed(x) if name in _STAGE_ENTRANCES else x, name, stride)

    def _mixed(self, x: Tensor) -> Tensor:
        partners = torch.randperm(len(x), generator=self.generator).to(x.device)
        draws = torch.rand(2, len(x), 1, generator=self.generator).to(x.device)
        share = (draws[0] < _CHANCE) * draws[1].sqrt()
        mean, variance = norms.own_statistics(x.detach().float())
        spread = (variance + norms.EPSILON).sqrt()
        scale = spread.lerp(spread[partners], share) / spread
        shift = mean.lerp(mean[partners], share) - mean * scale
        return torch.addcmul(shift[..., None, None], x, scale[..., None, None]).to(x.dtype)
