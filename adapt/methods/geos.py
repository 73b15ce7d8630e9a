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
from adapt.methods.method import PRACTICE, Method, register
from adapt.methods.outcome import Outcome
from adapt.models import augment, norms, puzzles
from adapt.models.family import Family
from adapt.models.manifest import WITH_AUXILIARY_PUZZLES
from adapt.models.networks import Model, ges_class_map, puzzle_logits
from adapt.models.resnet import pool
from adapt.settings import Settings

PUZZLE_WEIGHT = 2.0
WEIGHT_DECAY = 5e-4
OPTIMISER = "sgd-momentum"


@dataclass(frozen=True)
class Recipe:
    """The paper's, by default."""

    backbone_norm: norms.Norm = norms.stored
    puzzles: int | None = None  # how many of the permutations to pose; None is all
    learning_layers: tuple[str, ...] = ("aux.", "puzzle.")
    moves_statistics: bool = True  # of the auxiliary block
    other_views: bool = False  # average the answer with those for mirror images of other sizes
    episode: "type[Episode] | None" = None  # another way to learn from the picture


@dataclass(frozen=True)
class State:
    model: Model
    settings: Settings
    recipe: Recipe
    posed: Tensor  # the indices of the permutations that are posed

    def begin(self, images: Tensor) -> "Episode":
        return (self.recipe.episode or Episode)(self, images)


def start(models: Sequence[Model], settings: Settings, recipe: Recipe | None = None) -> State:
    (model,), recipe = models, recipe or Recipe()
    generator = torch.Generator().manual_seed(settings.seed)
    drawn = torch.randperm(puzzles.count(model), generator=generator)
    posed = model.backend.place(drawn[: recipe.puzzles].sort().values)
    return State(model, settings, recipe, posed)


def step(state: State, images: Tensor) -> Outcome:
    def work(inputs: Sequence[Tensors], images: Tensor) -> Tensors:
        episode = replace(state, **inputs[0]).begin(images)  # type: ignore[arg-type]
        for _ in range(state.settings.iterations):
            episode.learn()
        return {"probabilities": episode.answer()[0], "movement": episode.movement()}

    if state.settings.trace:
        return _traced(state.begin(images))
    inputs = [{"posed": state.posed}]
    if state.settings.scrambles or state.settings.move_backbone or state.recipe.episode:
        # Random draws cannot be replayed, and a moving backbone cannot be shared.
        results = [work(inputs, one) for one in images.split(1)]
        movement = torch.stack([result["movement"] for result in results]).max()
        return Outcome(
            torch.cat([result["probabilities"] for result in results]), movement=movement
        )
    key = (state.model, state.settings, state.recipe)
    return Outcome(**graphs.call(state.model.backend, key, work, inputs, images))


def _traced(episode: "Episode") -> Outcome:
    answers, marks = [episode.answer()[0]], []
    for _ in range(episode.state.settings.iterations):
        marks.append(episode.marked_step())
        answers.append(episode.answer()[0])
    return Outcome(
        answers[-1],
        movement=episode.movement(),
        traced_answers=torch.stack(answers),
        traced_puzzles=torch.stack([*marks, episode.marks()]),
    )


def descend(loss: Tensor, parameters: Tensors, own: Tensors, settings: Settings) -> None:
    """One step with the training's optimiser. `parameters` are views of tensors in `own`."""
    assert settings.rate is not None
    gradients = torch.autograd.grad(loss, list(parameters.values()))
    with torch.no_grad():
        torch._foreach_add_(gradients, list(parameters.values()), alpha=WEIGHT_DECAY)
        optimisers.descend(OPTIMISER, own, list(parameters), gradients, settings.rate)


class Episode:
    """The adaptation to each of N pictures."""

    def __init__(self, state: State, images: Tensor) -> None:
        self.state, self.images = state, images
        weights = state.model.weights
        block = [name for name in weights if name.startswith(("aux.", "puzzle."))]
        learning = [name for name in block if name.startswith(state.recipe.learning_layers)]
        self._names = [name for name in learning if not name.endswith(norms.STATISTICS)]
        is_alone = len(images) == 1  # then it can share the kernels that stay as they are
        copied = [n for n in block if n in learning or not (is_alone and weights[n].ndim == 4)]
        self._own = {name: torch.cat([weights[name]] * len(images)) for name in copied}
        if self._names:
            self._own |= optimisers.fresh(OPTIMISER, {n: self._own[n] for n in self._names})
        self._seen: Tensors = {}  # the backbone's statistics on the scrambles
        if state.settings.move_backbone:
            moving = [n for n in weights if n.endswith(norms.STATISTICS) and n not in block]
            self._own |= {name: weights[name].clone() for name in moving}
            self._seen = {name: weights[name].clone() for name in moving}
        self._generator = torch.Generator().manual_seed(state.settings.seed)
        self._distinct: Tensor | None = None
        self._whole: list[Tensor] | None = None

    @torch.enable_grad()
    def learn(self) -> Tensor | None:
        """One step on the auxiliary block. Returns the puzzle logits from before it."""
        settings, recipe = self.state.settings, self.state.recipe
        features, answers = self._draw() if settings.scrambles else self.puzzles()
        parameters = {name: self._own[name].detach().requires_grad_() for name in self._names}
        norm = norms.Batch(settings.momentum * recipe.moves_statistics)
        logits = puzzle_logits(self.state.model.layers(self._own | parameters, norm), features)
        losses = F.cross_entropy(logits.mT, answers.expand(len(logits), -1), reduction="none")
        descend(PUZZLE_WEIGHT * losses.mean(1).sum(), parameters, self._own, settings)
        for name, seen in self._seen.items():
            self._own[name].lerp_(seen, settings.momentum)
        return logits.detach()

    def marks(self, logits: Tensor | None = None) -> Tensor:
        """The first picture's loss on the posed puzzles, and the share that it solves."""
        features, answers = self.puzzles()
        own = (self.guess(features) if logits is None else logits)[0]
        solved = (own.argmax(1) == answers).float().mean()
        return torch.stack([F.cross_entropy(own, answers), solved])

    def marked_step(self) -> Tensor:
        """One step, and the marks from before it."""
        # With random scrambles it learns from other puzzles than are marked.
        before = self.marks() if self.state.settings.scrambles else None
        logits = self.learn()
        return self.marks(logits) if before is None else before

    def movement(self) -> Tensor:
        """How far the block's last kernel has moved, over its size: the most of the N."""
        name = "aux.conv2.weight"
        source = self.state.model.weights[name]
        copies = self._own.get(name, source).chunk(len(self.images))
        return torch.stack([copy.dist(source) for copy in copies]).max() / source.norm()

    @torch.no_grad()
    def answer(self) -> tuple[Tensor, Tensor]:
        """Class probabilities, and the N × channels × 7 × 7 map that the classifier reads."""
        model, recipe, count = self.state.model, self.state.recipe, len(self.images)
        if self._whole is None or self._seen:
            views = [self.images]
            if recipe.other_views:
                views += augment.other_views(self.images)
            backbone = model.layers(self._own, recipe.backbone_norm).backbone
            self._whole = [_side_by_side(backbone(view), count) for view in views]
        layers = model.layers(self._own)
        maps = [ges_class_map(layers, view)[0].unflatten(0, (count, -1)) for view in self._whole]
        logits = torch.stack([layers.linear(pool(view), "classifier") for view in maps])
        return logits.softmax(2).mean(0), maps[0]

    @torch.no_grad()
    def guess(self, features: Tensor, adapted: bool = True) -> Tensor:
        """Puzzle logits in the BatchNorm mode of `learn`, so that all can be compared."""
        own = self._own if adapted else None
        return puzzle_logits(self.state.model.layers(own, norms.Batch()), features)

    def puzzles(self) -> tuple[Tensor, Tensor]:
        """Each posed permutation once. The backbone is frozen, so one pass serves every step."""
        if self._distinct is None:
            self._distinct = self.features_of(self.state.posed)
        return self._distinct, self.state.posed

    def features_of(self, indices: Tensor) -> Tensor:
        return self._backbone(puzzles.pose(self.state.model, self.images, indices).transpose(0, 1))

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


GEOS = register(
    Method(
        "geos",
        "GeOS (paper)",
        "A small block of the network learns to solve this picture's puzzles, then helps name it.",
        start,
        step,
        family=Family.ONE_PICTURE,
        variants=WITH_AUXILIARY_PUZZLES,
        rate=1e-3,
        practises_puzzles=True,
        wildest_movement=0.24,
        settings=(*PRACTICE, "momentum", "move_backbone"),
        diagram="scramble puzzle-loss block-step classify",
        place=9,
    )
)
