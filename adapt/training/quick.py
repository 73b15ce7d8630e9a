"""Training in minutes: the backbone sees each picture once, and only what follows it learns.

That one pass also gives the backbone the statistics of the model's own domains. Without them the
sources would differ only in their heads, and a stream's statistics would not suit those heads.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor
from tqdm import tqdm

from adapt.methods.tepla import LABEL_SMOOTHING
from adapt.models import augment, norms
from adapt.models.checkpoint import with_plain_classifier
from adapt.models.family import Family
from adapt.models.networks import Model, ges_class_map, puzzle_logits, source_head
from adapt.models.resnet import Layers, pool
from adapt.training import recipes
from adapt.training.examples import AT_ONCE, Examples, Material
from adapt.training.loop import Task, fit
from adapt.training.objectives import training_layers

SCRAMBLES, HELD_SCRAMBLES = 1280, 64
LEAST_STEPS = 400  # for a head, however small its domain

Scores = Callable[[Layers, Tensor], Tensor]


def train(model: Model, family: Family, material: Material, seed: int, progress: Path) -> None:
    generator = torch.Generator().manual_seed(seed)
    if not material.validation:  # the best epoch is then the one that fits best
        material = replace(material, validation=material.training)
    order = torch.randperm(len(material.training), generator=generator)
    keep = pool if family == Family.STREAM else Tensor.half
    features = _features(model, material.training, order, keep, sets_statistics=True)
    held = _features(model, material.validation, torch.arange(len(material.validation)), keep)
    if family == Family.ONE_PICTURE:
        _learn_puzzles(model, material, generator, seed, progress.with_suffix(".puzzles"))
        features, held = (_with_auxiliary_block(model, maps) for maps in (features, held))

    def logits(layers: Layers, pooled: Tensor) -> Tensor:
        return layers.linear(
            source_head(layers, pooled) if family == Family.STREAM else pooled, "classifier"
        )

    head, recipe = ("bottleneck.", "bn.", "classifier."), recipes.QUICK_HEAD
    training = features, material.training.labels[order]
    task = _task(model, head, logits, training, (held, material.validation.labels))
    epochs = math.ceil(LEAST_STEPS / math.ceil(task.examples / recipe.batch_size))
    fit(model, task, replace(recipe, epochs=max(epochs, recipe.epochs)), seed, progress)


@torch.no_grad()
def _features(
    model: Model,
    examples: Examples,
    order: Tensor,
    keep: Callable[[Tensor], Tensor],
    sets_statistics: bool = False,
) -> Tensor:
    parts, batches = [], order.tensor_split(math.ceil(len(order) / AT_ONCE))
    for number, batch in enumerate(tqdm(batches, f"{model.name}: features", leave=False), 1):
        norm: norms.Norm = norms.Batch(1 / number) if sets_statistics else norms.stored
        images = model.normalise(examples.pixels[batch])
        parts.append(keep(model.layers(norm=norm).backbone(images)))
    return torch.cat(parts)


@torch.no_grad()
def _with_auxiliary_block(model: Model, maps: Tensor) -> Tensor:
    parts = [pool(ges_class_map(model.layers(), part.float())) for part in maps.split(AT_ONCE)]
    return torch.cat(parts)


def _learn_puzzles(
    model: Model, material: Material, generator: torch.Generator, seed: int, progress: Path
) -> None:
    @torch.no_grad()
    def scrambled(examples: Examples, count: int) -> tuple[Tensor, Tensor]:
        order = torch.randperm(len(examples), generator=generator)
        drawn = order.repeat(math.ceil(count / len(order)))[: min(count, 8 * len(order))]
        maps, answers = [], []
        for batch in tqdm(drawn.split(AT_ONCE), f"{model.name}: puzzles", leave=False):
            pixels = model.backend.place(examples.pixels[batch]).float()
            images, own = augment.as_puzzles(model, pixels, augment.Dice(generator, pixels))
            maps.append(model.layers().backbone(images).half())
            answers.append(own)
        return torch.cat(maps), torch.cat(answers)

    def logits(layers: Layers, maps: Tensor) -> Tensor:
        return puzzle_logits(layers, maps)[0]

    training = scrambled(material.puzzles, SCRAMBLES)
    held = scrambled(material.puzzle_validation or material.validation, HELD_SCRAMBLES)
    task = _task(model, ("aux.", "puzzle."), logits, training, held)
    fit(model, task, recipes.QUICK_PUZZLE, seed, progress)


def _task(
    model: Model,
    layers: tuple[str, ...],
    logits: Scores,
    training: tuple[Tensor, Tensor],
    validation: tuple[Tensor, Tensor],
) -> Task:
    """Each pair is features, and their right answers."""
    features, answers = training[0], model.backend.place(training[1])

    def loss(batch: Tensor) -> Tensor:
        found = logits(training_layers(model), features[batch].float())
        return F.cross_entropy(found, answers[batch], label_smoothing=LABEL_SMOOTHING)

    def validate() -> float:
        plain = Layers(model.backend, with_plain_classifier(model.weights))
        found = logits(plain, validation[0].float()).argmax(1).cpu()
        return (found == validation[1].cpu()).float().mean().item()

    return Task(len(features), layers, lambda batch, _: [lambda: loss(batch)], validate)
