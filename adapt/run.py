"""A run: settings and a target set in, step records out. Everything else iterates this."""

import time
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from adapt import frozen
from adapt.backend import refusing_out_of_memory
from adapt.data import stream
from adapt.data.picture import Picture
from adapt.data.target import TargetSet
from adapt.errors import Refusal
from adapt.methods.outcome import Outcome
from adapt.models.pack import Pack, open_pack
from adapt.plan import Plan, make_plan
from adapt.result import Result
from adapt.scoring import Step, score_step, summarise
from adapt.settings import Settings

# Weights that move this far, in one batch or on one picture, give finite, confident and
# meaningless answers. The default rates move them at most a tenth as far.
_WILDEST_MOVEMENT = {"sources": 0.08, "ges": 0.24}


class Run:
    """Iterate it to adapt one batch at a time."""

    def __init__(
        self,
        target: TargetSet,
        settings: Settings,
        pack: Pack | None = None,
        answers: frozen.Answers = frozen.SHARED,
    ) -> None:
        pack = pack or open_pack(settings.pack)
        self.target = target.relabelled(dict(settings.labels), pack.classes)
        self.plan = make_plan(pack, self.target, settings)
        settings, method = self.plan.settings, self.plan.method
        order = (settings.order, settings.seed, settings.limit)
        self.pictures = stream.ordered(self.target.pictures, *order)
        refuse_if_blank(self.pictures)
        self.models = self.plan.load()
        self.steps: list[Step] = []
        backend = self.models[0].backend
        at_once = backend.pictures_in_flight if method.learns_from_each_picture else None
        self._batches = stream.batched(self.pictures, at_once or settings.batch_size)
        self._pixels = stream.decoded(self._batches, self.plan.size)
        self._answers = answers
        with refusing_out_of_memory():
            self.state = method.start(self.models, settings)

    def __iter__(self) -> Iterator[Step]:
        return self

    def __next__(self) -> Step:
        started = time.perf_counter()
        pixels, pictures = next(self._pixels), self._batches[len(self.steps)]
        try:
            with refusing_out_of_memory():
                outcome, before = self._adapt(pictures, pixels)
        except BaseException:
            self._pixels.close()  # the state is half-way through a step, so the run ends here
            raise
        seconds = time.perf_counter() - started
        self.steps.append(score_step(self.plan, pictures, outcome, before, seconds))
        return self.steps[-1]

    @property
    def is_complete(self) -> bool:
        return len(self.steps) == len(self._batches)

    def result(self) -> Result:
        """Of the steps so far, of which there must be one."""
        device = self.models[0].backend.device
        return summarise(self.plan, self.target, device, len(self.pictures), list(self.steps))

    def finish(self) -> Result:
        for _ in self:
            pass
        return self.result()

    def _adapt(self, pictures: Sequence[Picture], pixels: Tensor) -> tuple[Outcome, np.ndarray]:
        method, images = self.plan.method, self.models[0].normalise(pixels)
        votes = torch.from_numpy(self._answers.votes(self.models, method.kind, pictures, images))
        before = votes.mean(0)
        outcome = Outcome(before, votes) if method.is_frozen else method.step(self.state, images)
        refuse_if_diverged(outcome, self.plan)
        return outcome, before.numpy()


def refuse_if_blank(pictures: Sequence[Picture]) -> None:
    if all(picture.blank for picture in pictures):
        subject = "The picture is" if len(pictures) == 1 else "Every picture is"
        raise Refusal(f"{subject} blank, one flat colour, so there is nothing to recognise.")


def refuse_if_diverged(outcome: Outcome, plan: Plan) -> None:
    settings, wildest = plan.settings, _WILDEST_MOVEMENT[plan.method.kind]
    numbers = (outcome.probabilities, outcome.gradient_norms)
    is_finite = all(tensor is None or tensor.isfinite().all() for tensor in numbers)
    if is_finite and (outcome.movement is None or outcome.movement <= wildest):
        return
    if settings.rate:
        raise Refusal(
            f"Adaptation diverged at the rate {settings.rate:g}, so its answers would mean "
            "nothing: choose a lower rate."
        )
    raise Refusal("The models' answers are not finite numbers: this pack's weights are unusable.")
