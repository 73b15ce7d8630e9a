"""BatchNorm statistics that fit the weights as they are stored, at the size at which they run."""

from dataclasses import replace

import torch

from adapt.models import augment, norms
from adapt.models.family import Family
from adapt.models.networks import Model, ges_logits, source_logits
from adapt.training.examples import AT_ONCE, Examples

PICTURES = 1024


@torch.no_grad()
def measure_again(
    model: Model, family: Family, examples: Examples, how: augment.Augmentation, seed: int
) -> None:
    """In place. Averaged or rounded weights give activations that training never met."""
    generator = torch.Generator().manual_seed(seed)
    drawn = torch.randperm(len(examples), generator=generator)[:PICTURES]
    logits = source_logits if family == Family.STREAM else ges_logits
    for number, batch in enumerate(drawn.tensor_split(max(1, len(drawn) // AT_ONCE)), 1):
        pixels = model.backend.place(examples.pixels[batch]).float()
        pixels = augment.augmented(pixels, replace(how, shrink=1), augment.Dice(generator, pixels))
        logits(model.layers(norm=norms.Batch(1 / number)), model.normalise(pixels))
