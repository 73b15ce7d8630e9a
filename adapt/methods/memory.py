"""A memory of the votes and features of recent pictures, and what it says about the stream.

Its tensors keep their shapes, and unused slots hold zeros, so it works inside a CUDA graph.
"""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from adapt.backend.graphs import Tensors
from adapt.models.source import Source

SLOTS = 1024
RARE = 0.4  # of an even share: a class predicted less often than this is lifted less
PICTURES_PER_NEIGHBOUR = 10


def empty(sources: Sequence[Source], batch_size: int) -> Tensors:
    like, classes = sources[0].backend.place(torch.zeros(())), sources[0].classes
    slots = max(SLOTS, batch_size)
    return {
        "votes": like.new_zeros(len(sources), slots, classes),
        "features": like.new_zeros(slots, sum(source.width for source in sources)),
        "learned": like.new_zeros(slots, classes),
        "seen": like.new_zeros((), dtype=torch.long),
    }


def remember(memory: Tensors, votes: Tensor, features: Tensor) -> Tensor:
    """Overwrites the oldest pictures, and returns the slots."""
    offsets = torch.arange(len(features), device=features.device)
    slots = (memory["seen"] + offsets) % len(memory["features"])
    memory["votes"].index_copy_(1, slots, votes)
    memory["features"].index_copy_(0, slots, features)
    memory["learned"].index_fill_(0, slots, 0)
    memory["seen"].add_(len(features))
    return slots


def _predicted_counts(votes: Tensor) -> Tensor:
    consensus = votes.mean(0)
    is_used = consensus.sum(1).round()
    return consensus.new_zeros(consensus.shape[1]).index_add_(0, consensus.argmax(1), is_used)


def diversity(votes: Tensor, enough: float = math.inf) -> Tensor:
    """0 when the pictures seem all of one class, and about 1 when evenly of all, or of `enough`.

    The inverse of the chance that two pictures share a class is the effective number of classes.
    Counting pairs estimates it fairly even when there are more classes than pictures.
    """
    counts = _predicted_counts(votes)
    total = counts.sum()
    effective = total * (total - 1) / (counts * (counts - 1)).sum().clamp_min(1)
    return (effective - 1) / (min(len(counts), enough) - 1)


def rebalanced(votes: Tensor, strength: Tensor, imagined: float) -> Tensor:
    """Under shift each source leans towards favourite classes. Divide that out, then average.

    `imagined` pictures vote evenly, so that a few real ones cannot prove a leaning.
    """
    counts = _predicted_counts(votes)
    classes, total = len(counts), counts.sum()
    leaning = votes.sum(1, keepdim=True) + imagined / classes  # S × 1 × C
    presence = ((counts + 1) / (total + classes) * classes / RARE).clamp_max(1)
    return F.normalize(votes * (presence / leaning) ** strength, p=1, dim=2).mean(0)


def with_neighbours(
    opinions: Tensor, memory: Tensors, slots: Tensor, most: int, centres: bool = False
) -> Tensor:
    """Pictures that look alike to all the sources should agree."""
    features = memory["features"]
    if centres:  # features that come from a ReLU are all alike otherwise
        is_used = features.any(1, keepdim=True)
        features = F.normalize(features - features.sum(0) / is_used.sum().clamp_min(1)) * is_used
    likeness = (features[slots] @ features.T).scatter_(1, slots[:, None], 0.0)
    likeness, nearest = likeness.topk(most)  # N × most
    # Among a few pictures, the nearest need not be near.
    ranks = torch.arange(1, most + 1, device=features.device)
    weights = likeness.relu() ** 4 * (ranks * PICTURES_PER_NEIGHBOUR <= memory["seen"])
    return F.normalize(opinions[slots] + (weights[..., None] * opinions[nearest]).sum(1), p=1)
