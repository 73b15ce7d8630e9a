"""Features on two fixed axes.

Each class has a direction in the plane, evenly round a circle. A model's two axes are the rows of
its classifier, weighted by those directions. They come from the pack alone, and no method changes
the classifier, so they hold still while the features move. A feature's projection on a row is that
class's score, so the place of a picture follows from its votes.
"""

from collections.abc import Sequence

import numpy as np

from adapt.models.source import Classifier

_MOST_CLASSES = 100  # more have no directions of their own that the eye could tell apart
_PLACES = 3  # decimals


def _directions(classes: int) -> np.ndarray:
    angles = 2 * np.pi * np.arange(classes) / classes
    return np.stack([np.sin(angles), np.cos(angles)], 1)


def places(votes: np.ndarray, is_smoothed: bool) -> list[tuple[float, float]]:
    """S × N × C probabilities to N points. 1 is about as far out as training puts a picture."""
    classes = votes.shape[2]
    # Label smoothing holds a source's margin there; GeS has none, and its margins grow.
    margin = np.log(9 * classes + 1) * (1 if is_smoothed else 2)
    return _pairs(np.log(votes.clip(1e-30)).mean(0) @ _directions(classes) / margin)


def prototypes(models: Sequence[Classifier]) -> list[tuple[float, float]]:
    """Each class's row of the classifier, scaled to that margin. Without them there is no map."""
    heads = [model.head[0].cpu().numpy() for model in models if model.head]
    if len(heads) < len(models) or len(heads[0]) > _MOST_CLASSES:
        return []
    width = max(head.shape[1] for head in heads)
    rows = np.stack([np.pad(head, [(0, 0), (0, width - head.shape[1])]) for head in heads])
    rows = rows - rows.mean(1, keepdims=True)
    scores, classes = rows @ rows.mT, rows.shape[1]
    own = scores.diagonal(axis1=1, axis2=2)[..., None].clip(1e-12)
    return _pairs((scores / own * (1 - 1 / classes)).mean(0) @ _directions(classes))


def _pairs(points: np.ndarray) -> list[tuple[float, float]]:
    return [(x, y) for x, y in points.round(_PLACES).tolist()]
