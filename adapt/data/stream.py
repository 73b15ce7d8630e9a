"""The order in which pictures arrive, and their decoding ahead of the model."""

import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

from adapt.data.picture import Picture

_AHEAD = 3  # batches
_decoders = ThreadPoolExecutor(_AHEAD, "decode")


def ordered(pictures: Sequence[Picture], order: str, seed: int, limit: int | None) -> list[Picture]:
    if order != "as-given":
        # RandomState's stream is fixed across NumPy versions, so a seed means one order for good.
        pictures = [pictures[i] for i in np.random.RandomState(seed).permutation(len(pictures))]
    chosen = list(pictures[:limit])
    if order == "by-class":
        classes = list(dict.fromkeys(p.label or p.unknown_label for p in chosen))
        chosen.sort(key=lambda picture: classes.index(picture.label or picture.unknown_label))
    return chosen


def batched(pictures: Sequence[Picture], batch_size: int) -> list[Sequence[Picture]]:
    return list(itertools.batched(pictures, batch_size))


def stacked(pictures: Sequence[Picture], size: int) -> Tensor:
    """N × 3 × size × size bytes."""
    pixels = np.stack([np.asarray(picture.image(size)) for picture in pictures])
    return torch.from_numpy(pixels).permute(0, 3, 1, 2)


def decoded(batches: Sequence[Sequence[Picture]], size: int) -> Iterator[Tensor]:
    waiting: deque[Future[Tensor]] = deque()
    for batch in batches:
        waiting.append(_decoders.submit(stacked, batch, size))
        if len(waiting) > _AHEAD:
            yield waiting.popleft().result()
    while waiting:
        yield waiting.popleft().result()
