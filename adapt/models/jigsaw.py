"""Jigsaw puzzles on a 3×3 grid."""

import itertools

import numpy as np
import torch
from torch import Tensor


def scramble(images: Tensor, permutations: Tensor) -> Tensor:
    """N × C × H × W -> N × V × C × H × W. Row v puts tile permutations[v][i] at position i."""
    count, channels, height, width = images.shape
    grid = images.reshape(count, channels, 3, height // 3, 3, width // 3)
    tiles = grid.permute(0, 2, 4, 3, 5, 1).flatten(1, 2)  # N × 9 × h × w × C
    moved = tiles[:, permutations.long()].unflatten(2, (3, 3))  # N × V × 3 × 3 × h × w × C
    whole = moved.transpose(3, 4).reshape(count, -1, height, width, channels)
    return whole.permute(0, 1, 4, 2, 3)


def distant_permutations(count: int, seed: int) -> Tensor:
    """Each is as far, in Hamming distance, as any can be from the nearest before it.

    The identity counts as the first, and is left out. Ties go to the largest sum of distances.
    """
    every = np.array(list(itertools.permutations(range(9))), np.int8)
    every = every[np.random.RandomState(seed).permutation(len(every))]
    nearest = total = (every != np.arange(9)).sum(1)
    chosen = []
    for _ in range(count):
        chosen.append(every[(nearest * 10 * (count + 1) + total).argmax()])
        distances = (every != chosen[-1]).sum(1)
        nearest, total = np.minimum(nearest, distances), total + distances
    return torch.from_numpy(np.stack(chosen)).float()


def are_permutations(rows: Tensor) -> bool:
    return bool((rows.sort(1).values == torch.arange(9)).all())
