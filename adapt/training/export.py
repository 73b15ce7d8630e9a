"""A saved state as models that load without this package."""

import re
from dataclasses import dataclass
from pathlib import Path

import torch

from adapt.backend import computing
from adapt.data import stream
from adapt.engine.run import Run
from adapt.errors import Refusal
from adapt.files import write_together
from adapt.training import distil

HELD_BACK = 0.25  # of the batches
LEAST_PICTURES, MOST_PICTURES = 16, 1024

_CARD = """\
# Adapted models

Shift Lab adapted these models with {method}, and wrote them {how}.
They need neither Shift Lab nor batches, and they learn no further. They come from {sources},
whose licences still apply.

{findings}

Average the models' probabilities. Run this in this folder:

```python
{example}
```
"""


@dataclass(frozen=True)
class Findings:
    """On the pictures that were held back."""

    pictures: int
    agreement: float
    accuracies: (
        tuple[float, float, float] | None
    )  # of the export, the adapter and the frozen models

    def __str__(self) -> str:
        text = (
            f"On {self.pictures:,} pictures that were held back, the export agrees with the "
            f"adapter on {self.agreement:.1%}."
        )
        if self.accuracies is None:
            return text
        return text + " Its accuracy there is {:.1%}; adapter {:.1%}; frozen {:.1%}.".format(
            *self.accuracies
        )


def export(run: Run, out: Path) -> Findings:
    """`run` resumes the state on pictures like those to come. Their labels only score."""
    if len(run.pictures) < LEAST_PICTURES or len(run.batches) < 2:
        raise Refusal(
            f"An export needs at least {LEAST_PICTURES} pictures and two batches, to check it on "
            f"some: give more than these {len(run.pictures)}, or a smaller --batch-size."
        )
    with computing():
        learners = run.learners()
    batches = [
        (stream.framed(step.pictures, run.plan.framings), step.record.outcome.probabilities)
        for step in run
        if step.record
    ]
    held = max(1, round(HELD_BACK * len(batches)))  # the first, which the state meets as it is
    with computing():
        learners, how = distil.distilled(learners, batches[held:])
        found = torch.cat([distil.answers(learners, pixels) for pixels, _ in batches[:held]])
    findings = _findings(run, held, [run.plan.pack.classes[index] for index in found.tolist()])

    models, files = run.plan.pack, {}
    names = [learner.source.name for learner in learners]
    folders = [f"{n}-{re.sub(r'[^\w.-]+', '-', name)}" for n, name in enumerate(names, 1)]
    for folder, learner in zip(folders, learners, strict=True):
        adapted = {name: t for name, t in learner.own.items() if name in learner.source.weights}
        for name, data in models.exported(learner.source, adapted).items():
            files[out / folder / name] = data
    card = _CARD.format(
        method=run.plan.method.name,
        how=how,
        sources=", ".join(folders),
        findings=findings,
        example=models.loading_example(folders),
    )
    write_together(files | {out / "README.md": card.encode()})
    return findings


def _findings(run: Run, steps: int, exported: list[str]) -> Findings:
    result = run.result(steps)
    pairs = list(zip(exported, result.predictions, strict=True))
    agreement = sum(ours == theirs.prediction for ours, theirs in pairs) / len(pairs)
    if result.accuracy is None or result.frozen_accuracy is None:
        return Findings(len(pairs), agreement, None)
    right = [ours == theirs.label for ours, theirs in pairs if theirs.label]
    accuracies = sum(right) / len(right), result.accuracy, result.frozen_accuracy
    return Findings(len(pairs), agreement, accuracies)
