"""BatchNorm statistics that fit the weights as they are stored, at the size at which they run."""

from dataclasses import replace

import torch

from adapt.models import augment, norms
from adapt.models.networks import Model, ges_scores, source_scores
from adapt.training.examples import AT_ONCE, Examples

PICTURES = 1024


@torch.no_grad()
def measure_again(
    model: Model, kind: str, examples: Examples, how: augment.Augmentation, seed: int
) -> None:
    """In place. Averaged or rounded weights give activations that training never met."""
    generator = torch.Generator().manual_seed(seed)
    drawn = torch.randperm(len(examples), generator=generator)[:PICTURES]
    scores = source_scores if kind == "sources" else ges_scores
    for number, batch in enumerate(drawn.tensor_split(max(1, len(drawn) // AT_ONCE)), 1):
        pixels = model.backend.place(examples.pixels[batch]).float()
        pixels = augment.augmented(pixels, replace(how, shrink=1), augment.Dice(generator, pixels))
        scores(model.layers(norm=norms.Batch(1 / number)), model.normalise(pixels))
