"""The algorithm boxes in plain, eager, float32 PyTorch, on torchvision's modules.

These share no logic with the product on purpose: the tests compare against them step by step,
and `bench speed` times them. They are what a careful reader of the papers would write.
"""

from collections.abc import Iterable, Sequence

import torch
import torch.nn.functional as F
import torchvision
from torch import Tensor, nn
from torchvision.models.resnet import BasicBlock

from adapt.models.norms import Weights


def _backbone(weights: Weights) -> torchvision.models.ResNet:
    deep = "backbone.layer1.0.conv3.weight" in weights
    resnet = torchvision.models.resnet50() if deep else torchvision.models.resnet18()
    resnet.fc = nn.Identity()
    return resnet


def _load(network: nn.Module, weights: Weights) -> None:
    network.load_state_dict(dict(weights))
    network.to(weights["classifier.bias"].device).eval()


class Source(nn.Module):
    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.backbone = _backbone(weights)
        self.bottleneck = nn.Linear(weights["bottleneck.weight"].shape[1], 256)
        self.bn = nn.BatchNorm1d(256)
        self.classifier = nn.Linear(256, len(weights["classifier.bias"]))
        _load(self, weights)

    def forward(self, images: Tensor) -> Tensor:
        return self.classifier(self.bn(self.bottleneck(self.backbone(images))))


class Ges(nn.Module):
    permutations: Tensor

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        classes, width = weights["classifier.weight"].shape
        self.backbone = _backbone(weights)
        self.aux = BasicBlock(width, width)
        self.classifier = nn.Linear(width, classes)
        self.puzzle = nn.Linear(width, len(weights["permutations"]))
        self.register_buffer("permutations", weights["permutations"].clone())
        _load(self, weights)

    def features(self, images: Tensor) -> Tensor:
        return nn.Sequential(*list(self.backbone.children())[:-2])(images)

    def forward(self, images: Tensor) -> Tensor:
        features = self.features(images)
        return self.classifier((features + self.aux(features)).mean((2, 3)))


def batch_norm_parameters(
    network: nn.Module, kinds: tuple[type, ...] = (nn.BatchNorm1d, nn.BatchNorm2d)
) -> list[Tensor]:
    """Freezes everything else."""
    network.requires_grad_(False)
    layers = [layer for layer in network.modules() if isinstance(layer, kinds)]
    return [parameter.requires_grad_() for layer in layers for parameter in layer.parameters()]


def tepla_step(
    sources: Sequence[Source], optimiser: torch.optim.Optimizer, images: Tensor, soft: bool = False
) -> tuple[Tensor, Tensor]:
    """The batch's probabilities, and each source's gradient norm."""
    for source in sources:
        source.train()
        source.bn.train(len(images) > 1)
    scores = [source(images) for source in sources]
    vote = torch.stack(scores).softmax(2).mean(0).detach()
    if soft:
        losses = [F.cross_entropy(s, vote) for s in scores]
    else:
        losses = [F.cross_entropy(s, vote.argmax(1), label_smoothing=0.1) for s in scores]
    optimiser.zero_grad()
    torch.stack(losses).sum().backward()
    optimiser.step()
    gradient_norms = [
        torch.stack([p.grad.norm() for p in source.parameters() if p.grad is not None]).mean()
        for source in sources
    ]
    return average([source.eval() for source in sources], images), torch.stack(gradient_norms)


@torch.no_grad()
def average(sources: Sequence[nn.Module], images: Tensor) -> Tensor:
    return torch.stack([source(images).softmax(1) for source in sources]).mean(0)


def scramble(image: Tensor, permutation: Tensor) -> Tensor:
    tiles = [tile for row in image.chunk(3, 1) for tile in row.chunk(3, 2)]
    moved = [tiles[int(index)] for index in permutation.tolist()]
    return torch.cat([torch.cat(moved[row : row + 3], 2) for row in (0, 3, 6)], 1)


def geos(
    network: Ges, image: Tensor, batches: Iterable[Tensor], move_backbone: bool = False
) -> tuple[Tensor, list[float]]:
    """One step for each batch of permutation indices, on a network that this changes.

    Returns the class probabilities, and the puzzle loss before each step.
    """
    parameters = [*network.aux.parameters(), *network.puzzle.parameters()]
    optimiser = torch.optim.SGD(parameters, lr=1e-3, momentum=0.9, weight_decay=5e-4)
    network.aux.train()
    network.backbone.train(move_backbone)
    losses = []
    for answers in batches:
        scrambles = torch.stack([scramble(image, row) for row in network.permutations[answers]])
        with torch.no_grad():
            features = network.features(scrambles)
        loss = F.cross_entropy(network.puzzle(network.aux(features).mean((2, 3))), answers)
        optimiser.zero_grad()
        (2 * loss).backward()
        optimiser.step()
        losses.append(loss.item())
    return average([network.eval()], image[None])[0], losses
