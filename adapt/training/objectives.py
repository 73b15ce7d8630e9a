"""What each network learns from a batch."""

from dataclasses import dataclass
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from adapt.methods import geos, jigen, tent
from adapt.methods.tepla import LABEL_SMOOTHING
from adapt.models import augment, norms, puzzles
from adapt.models.checkpoint import with_plain_classifier
from adapt.models.family import Family
from adapt.models.manifest import WITH_AUXILIARY_PUZZLES
from adapt.models.networks import Model, ges_logits, puzzle_logits, source_logits
from adapt.models.resnet import Layers, pool
from adapt.training.examples import Examples, Material, class_accuracy, puzzle_accuracy
from adapt.training.loop import Losses, Task
from adapt.training.recipes import Recipe
from adapt.training.styles import MixingStyles, with_own_statistics

MOMENTUM = 0.1
JIGEN_ORDERED = 0.8  # the share of JiGen's pictures that are left whole


def training_layers(model: Model) -> Layers:
    return Layers(model.backend, with_plain_classifier(model.weights), norms.Batch(MOMENTUM))


@dataclass(frozen=True)
class Objective:
    model: Model
    family: Family
    material: Material
    recipe: Recipe
    entropy_weight: float

    def task(self) -> Task:
        return Task(len(self.material.training), self.recipe.layers, self._losses, self._validate)

    def _validate(self) -> float:
        if self.material.puzzle_validation and self.model.variant != "jigen":
            return puzzle_accuracy(self.model, self.material.puzzle_validation)
        if not self.material.validation:
            return 0  # every epoch ties, and the last is kept
        return class_accuracy(self.model, self.material.validation)

    def _losses(self, batch: Tensor, generator: torch.Generator) -> Losses:
        material, variant = self.material, self.model.variant

        def draw(examples: Examples, indices: Tensor) -> tuple[Tensor, augment.Dice]:
            pixels = self.model.backend.place(examples.pixels[indices]).float()
            dice = augment.Dice(generator, pixels)
            return augment.augmented(pixels, self.recipe.augmentation, dice), dice

        def draw_for_puzzles() -> tuple[Tensor, augment.Dice]:
            indices = torch.randint(len(material.puzzles), batch.shape, generator=generator)
            return draw(material.puzzles, indices)

        labels = self.model.backend.place(material.training.labels[batch])
        pixels, dice = draw(material.training, batch)
        if self.family == Family.ONE_PICTURE and variant == "jigen":
            losses = [partial(self._jigen, pixels, dice, labels)]
            if material.puzzle_validation:
                losses.append(partial(self._jigen, *draw_for_puzzles(), None))
            return losses
        losses = [partial(self._classes, pixels, labels, generator)]
        if (
            self.family == Family.ONE_PICTURE
            and variant in WITH_AUXILIARY_PUZZLES
            and self.recipe.learns_puzzles
        ):
            # The whole pictures pass last, so that they weigh more in the running statistics.
            losses.insert(0, partial(self._puzzles, *draw_for_puzzles()))
        return losses

    def _classes(self, pixels: Tensor, labels: Tensor, generator: torch.Generator) -> Tensor:
        layers, images = training_layers(self.model), self.model.normalise(pixels)
        if self.recipe.own_share:
            shares = augment.Dice(generator, pixels).uniform(0, self.recipe.own_share, 1)
            layers = with_own_statistics(layers, shares)
        if self.recipe.mixes_styles:
            layers = MixingStyles(layers.backend, layers.weights, layers.norm, generator=generator)
        if self.family == Family.STREAM:
            logits = source_logits(layers, images)
            return F.cross_entropy(logits, labels, label_smoothing=LABEL_SMOOTHING)
        if self.model.variant == "null":  # the auxiliary block as one more layer of the classifier
            features = layers.backbone(images)
            pooled = pool(features + layers.block(features, "aux"))
            return F.cross_entropy(layers.linear(pooled, "classifier"), labels)
        return F.cross_entropy(ges_logits(layers, images), labels)

    def _puzzles(self, pixels: Tensor, dice: augment.Dice) -> Tensor:
        layers = training_layers(self.model)
        images, answers = augment.as_puzzles(self.model, pixels, dice)
        with torch.no_grad():
            features = layers.backbone(images)
        return geos.PUZZLE_WEIGHT * F.cross_entropy(puzzle_logits(layers, features)[0], answers)

    def _jigen(self, pixels: Tensor, dice: augment.Dice, labels: Tensor | None) -> Tensor:
        """Both heads sit on the backbone. Only whole pictures are classified."""
        model, layers = self.model, training_layers(self.model)
        is_whole = dice.chance(JIGEN_ORDERED)
        is_whole[0] = True
        answers = (1 + dice.index(puzzles.count(model) - 1)) * ~is_whole  # 0 is the identity
        images = model.normalise(augment.with_grey_tiles(pixels, dice))
        features = pool(layers.backbone(puzzles.pose_each(model, images, answers)))
        loss = jigen.PUZZLE_WEIGHT * F.cross_entropy(layers.linear(features, "puzzle"), answers)
        logits = layers.linear(features[is_whole], "classifier")
        if labels is None:
            return loss + self.entropy_weight * tent.entropy(logits)
        return loss + F.cross_entropy(logits, labels[is_whole])
