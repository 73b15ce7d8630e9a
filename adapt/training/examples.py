"""Pictures as tensors, and a model's score on them."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from adapt.data import stream
from adapt.data.picture import Picture
from adapt.data.target import DECODERS
from adapt.models import augment
from adapt.models.checkpoint import with_plain_classifier
from adapt.models.networks import Model, puzzle_logits

AT_ONCE = 64


@dataclass(frozen=True)
class Examples:
    pixels: Tensor  # N × 3 × H × W bytes, on the CPU
    labels: Tensor  # N; −1 where there is none

    @classmethod
    def of(cls, pictures: Sequence[Picture], size: int, classes: Sequence[str]) -> "Examples":
        pixels = torch.empty(len(pictures), size, size, 3, dtype=torch.uint8).permute(0, 3, 1, 2)

        def decode(start: int) -> None:
            pixels[start : start + AT_ONCE] = stream.stacked(
                pictures[start : start + AT_ONCE], size
            )

        with ThreadPoolExecutor(DECODERS) as decoders:
            list(decoders.map(decode, range(0, len(pictures), AT_ONCE)))
        labels = [classes.index(picture.label) if picture.label else -1 for picture in pictures]
        return cls(pixels, torch.tensor(labels, dtype=torch.long))

    def __len__(self) -> int:
        return len(self.labels)


@dataclass(frozen=True)
class Material:
    """What one model trains on."""

    training: Examples
    validation: Examples
    puzzles: Examples  # the training pictures, unless unlabelled domains add to or replace them
    puzzle_validation: Examples | None  # of the unlabelled target


@torch.no_grad()
def class_accuracy(model: Model, examples: Examples) -> float:
    plain = replace(model, weights=with_plain_classifier(model.weights))
    answers = [
        plain.logits(model.normalise(pixels)).argmax(1).cpu()
        for pixels in examples.pixels.split(AT_ONCE)
    ]
    return (torch.cat(answers) == examples.labels).sum().item() / len(examples)


@torch.no_grad()
def puzzle_accuracy(model: Model, examples: Examples) -> float:
    generator, solved = torch.Generator().manual_seed(0), 0.0
    for pixels in examples.pixels.split(AT_ONCE):
        pixels = model.backend.place(pixels).float()
        images, answers = augment.as_puzzles(model, pixels, augment.Dice(generator, pixels))
        logits = puzzle_logits(model.layers(), model.layers().backbone(images))[0]
        solved += (logits.argmax(1) == answers).sum().item()
    return solved / len(examples)
