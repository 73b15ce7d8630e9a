"""The order in which pictures arrive, and their decoding ahead of the model."""

import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

from adapt.data.picture import Framing, Picture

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
    return framed(pictures, [Framing(size)])


def framed(pictures: Sequence[Picture], framings: Sequence[Framing]) -> Tensor:
    """Three channels for each framing, so that one tensor serves models that frame differently."""
    size = max(framing.size for framing in framings)
    pixels = torch.zeros(len(pictures), size, size, 3 * len(framings), dtype=torch.uint8)
    pixels = pixels.permute(0, 3, 1, 2)
    for row, picture in zip(pixels.split(1), pictures, strict=True):
        for number, image in enumerate(picture.framed(framings)):
            view_of(row, number, image.width).numpy()[0] = np.asarray(image).transpose(2, 0, 1)
    return pixels


def view_of(pixels: Tensor, number: int, size: int) -> Tensor:
    """The part of `framed` pixels that holds one framing. A smaller one lies in the middle."""
    start = (pixels.shape[2] - size) // 2
    return pixels[:, 3 * number : 3 * number + 3, start : start + size, start : start + size]


def decoded(batches: Sequence[Sequence[Picture]], framings: Sequence[Framing]) -> Iterator[Tensor]:
    waiting: deque[Future[Tensor]] = deque()
    for batch in batches:
        waiting.append(_decoders.submit(framed, batch, framings))
        if len(waiting) > _AHEAD:
            yield waiting.popleft().result()
    while waiting:
        yield waiting.popleft().result()
