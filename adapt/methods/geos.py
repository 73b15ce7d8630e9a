"""GeOS, Algorithm 1: solve jigsaw puzzles of one picture, then classify it.

Every picture starts from the source weights and a fresh optimiser. Several pictures can be in
flight at once: their auxiliary blocks then lie side by side, as groups of one convolution.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from adapt.backend import graphs
from adapt.backend.graphs import Tensors
from adapt.methods import optimisers
from adapt.methods.outcome import Outcome
from adapt.models import augment, jigsaw, norms
from adapt.models.networks import Model, ges_class_map, puzzle_scores
from adapt.models.resnet import pool
from adapt.settings import Settings

PUZZLE_WEIGHT = 2.0
WEIGHT_DECAY = 5e-4
_OPTIMISER = "sgd-momentum"


@dataclass(frozen=True)
class Recipe:
    """The paper's, by default."""

    backbone_norm: norms.Norm = norms.stored
    puzzles: int | None = None  # how many of the permutations to pose; None is all
    learning_layers: tuple[str, ...] = ("aux.", "puzzle.")
    moves_statistics: bool = True  # of the auxiliary block
    second_view: bool = False  # average the answer with that for an enlarged mirror image


@dataclass(frozen=True)
class State:
    model: Model
    settings: Settings
    recipe: Recipe
    posed: Tensor  # the indices of the permutations that are posed


def start(models: Sequence[Model], settings: Settings, recipe: Recipe | None = None) -> State:
    (model,), recipe = models, recipe or Recipe()
    generator = torch.Generator().manual_seed(settings.seed)
    drawn = torch.randperm(len(model.weights["permutations"]), generator=generator)
    posed = model.backend.place(drawn[: recipe.puzzles].sort().values)
    return State(model, settings, recipe, posed)


def step(state: State, images: Tensor) -> Outcome:
    def work(inputs: Sequence[Tensors], images: Tensor) -> Tensors:
        episode = Episode(replace(state, **inputs[0]), images)  # type: ignore[arg-type]
        for _ in range(state.settings.iterations):
            episode.learn()
        return {"probabilities": episode.answer()[0], "movement": episode.movement()}

    inputs = [{"posed": state.posed}]
    if state.settings.scrambles or state.settings.move_backbone:
        # Random draws cannot be replayed, and a moving backbone cannot be shared.
        results = [work(inputs, one) for one in images.split(1)]
        movement = torch.stack([result["movement"] for result in results]).max()
        return Outcome(
            torch.cat([result["probabilities"] for result in results]), movement=movement
        )
    key = (state.model, state.settings, state.recipe)
    return Outcome(**graphs.call(state.model.backend, key, work, inputs, images))


class Episode:
    """The adaptation to each of N pictures."""

    def __init__(self, state: State, images: Tensor) -> None:
        self.state, self.images = state, images
        weights = state.model.weights
        block = [name for name in weights if name.startswith(("aux.", "puzzle."))]
        learning = [name for name in block if name.startswith(state.recipe.learning_layers)]
        self._names = [name for name in learning if not name.endswith(norms.STATISTICS)]
        self._own = {name: torch.cat([weights[name]] * len(images)) for name in block}
        self._own |= optimisers.fresh(_OPTIMISER, {name: self._own[name] for name in self._names})
        self._seen: Tensors = {}  # the backbone's statistics on the scrambles
        if state.settings.move_backbone:
            moving = [n for n in weights if n.endswith(norms.STATISTICS) and n not in block]
            self._own |= {name: weights[name].clone() for name in moving}
            self._seen = {name: weights[name].clone() for name in moving}
        self._generator = torch.Generator().manual_seed(state.settings.seed)
        self._distinct: Tensor | None = None
        self._whole: list[Tensor] | None = None

    @torch.enable_grad()
    def learn(self) -> Tensor:
        """One step on the auxiliary block. Returns the puzzle scores from before it."""
        settings, recipe = self.state.settings, self.state.recipe
        assert settings.rate is not None
        features, answers = self._draw() if settings.scrambles else self.puzzles()
        parameters = {name: self._own[name].detach().requires_grad_() for name in self._names}
        norm = norms.Batch(settings.momentum * recipe.moves_statistics)
        scores = puzzle_scores(self.state.model.layers(self._own | parameters, norm), features)
        losses = F.cross_entropy(scores.mT, answers.expand(len(scores), -1), reduction="none")
        loss = PUZZLE_WEIGHT * losses.mean(1).sum()
        gradients = torch.autograd.grad(loss, list(parameters.values()))
        with torch.no_grad():
            torch._foreach_add_(gradients, list(parameters.values()), alpha=WEIGHT_DECAY)
            optimisers.descend(_OPTIMISER, self._own, self._names, gradients, settings.rate)
            for name, seen in self._seen.items():
                self._own[name].lerp_(seen, settings.momentum)
        return scores.detach()

    def movement(self) -> Tensor:
        """How far the block's last kernel has moved, over its size: the most of the N."""
        name = "aux.conv2.weight"
        source, copies = self.state.model.weights[name], self._own[name].chunk(len(self.images))
        return torch.stack([copy.dist(source) for copy in copies]).max() / source.norm()

    @torch.no_grad()
    def answer(self) -> tuple[Tensor, Tensor]:
        """Class probabilities, and the N × channels × 7 × 7 map that the classifier reads."""
        model, recipe, count = self.state.model, self.state.recipe, len(self.images)
        if self._whole is None or self._seen:
            views = [self.images]
            if recipe.second_view:
                views.append(augment.second_view(self.images))
            backbone = model.layers(self._own, recipe.backbone_norm).backbone
            self._whole = [_side_by_side(backbone(view), count) for view in views]
        layers = model.layers(self._own)
        maps = [ges_class_map(layers, view)[0].unflatten(0, (count, -1)) for view in self._whole]
        scores = torch.stack([layers.linear(pool(view), "classifier") for view in maps])
        return scores.softmax(2).mean(0), maps[0]

    @torch.no_grad()
    def guess(self, features: Tensor, adapted: bool = True) -> Tensor:
        """Puzzle scores in the BatchNorm mode of `learn`, so that all can be compared."""
        own = self._own if adapted else None
        return puzzle_scores(self.state.model.layers(own, norms.Batch()), features)

    def puzzles(self) -> tuple[Tensor, Tensor]:
        """Each posed permutation once. The backbone is frozen, so one pass serves every step."""
        if self._distinct is None:
            self._distinct = self.features_of(self.state.posed)
        return self._distinct, self.state.posed

    def features_of(self, indices: Tensor) -> Tensor:
        permutations = self.state.model.weights["permutations"][indices]
        return self._backbone(jigsaw.scramble(self.images, permutations).transpose(0, 1))

    def _draw(self) -> tuple[Tensor, Tensor]:
        """The paper's literal mini-batch: random permutations of augmented copies."""
        model, count = self.state.model, self.state.settings.scrambles or 0
        scrambles, answers = augment.random_puzzles(model, self.images[0], count, self._generator)
        return self._backbone(scrambles[:, None]), answers

    @torch.no_grad()
    def _backbone(self, scrambles: Tensor) -> Tensor:
        norm = norms.Batch(1.0) if self._seen else self.state.recipe.backbone_norm
        features = self.state.model.layers(self._seen, norm).backbone(scrambles.flatten(0, 1))
        return _side_by_side(features, len(self.images))


def _side_by_side(features: Tensor, pictures: int) -> Tensor:
    """(V · N) × C × 7 × 7 -> V × (N · C) × 7 × 7."""
    return features.unflatten(0, (-1, pictures)).flatten(1, 2)
