"""A method's state, and one step of it. Labels play no part here."""

import io
import pickle
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from adapt.backend import Backend, computing, heap, turns
from adapt.data.picture import Picture
from adapt.engine import frozen
from adapt.engine.plan import Plan
from adapt.errors import Refusal
from adapt.methods import Method
from adapt.methods.outcome import Outcome, Record
from adapt.models.source import Classifier
from adapt.settings import Settings


class Stepper:
    def __init__(self, plan: Plan, models: Sequence[Classifier]) -> None:
        self.plan, self.taken = plan, 0
        self.active = self._present(models, -1 if plan.earlier else 0)
        with computing():
            self.state = plan.method.start(self.active, plan.settings)

    def step(
        self,
        models: Sequence[Classifier],
        pictures: Sequence[Picture],
        pixels: Tensor,
        answers: frozen.Answers,
    ) -> Record:
        method, started = self.plan.method, turns.clock()
        with computing():
            for model in self._present(models, self.taken)[len(self.active) :]:
                self._add(model)
            images = models[0].normalise(pixels)
            votes = torch.from_numpy(answers.votes(self.active, pictures, images))
            if method.is_frozen or method.uses_labels:
                outcome = Outcome(votes.mean(0), votes)
            else:
                outcome = method.step(self.state, votes if method.sees_frozen_votes else images)
        refuse_if_diverged(outcome, method, self.plan.settings)
        self.taken += 1
        heap.count_step()
        on_cpu = Outcome(**{name: tensor.cpu() for name, tensor in outcome.tensors().items()})
        return Record(on_cpu, votes, turns.clock() - started, models[0].backend.device)

    def _present(self, models: Sequence[Classifier], batch: int) -> list[Classifier]:
        by_name = {model.name: model for model in models}
        return [by_name[name] for name in self.plan.checkpoints_at(batch)]

    def _add(self, model: Classifier) -> None:
        self.active = [*self.active, model]
        if hasattr(self.state, "add"):
            self.state.add(model)
        else:
            self.state = self.plan.method.start(self.active, self.plan.settings)

    def packed(self) -> bytes:
        """Without the shared weights, and tied to no device. Never to be stored or sent out."""
        buffer = io.BytesIO()
        _Packer(buffer).dump(self)
        return buffer.getvalue()

    @staticmethod
    def unpacked(data: bytes, models: Sequence[Classifier]) -> "Stepper":
        """On the device of these models."""
        return _Unpacker(data, models).load()


class _Packer(pickle.Pickler):
    def persistent_id(self, thing: Any) -> Any:
        if isinstance(thing, Classifier):
            return "model", thing.name
        return ("tensor", thing.detach().cpu().numpy()) if isinstance(thing, Tensor) else None


class _Unpacker(pickle.Unpickler):
    def __init__(self, data: bytes, models: Sequence[Classifier]) -> None:
        super().__init__(io.BytesIO(data))
        self._models = {model.name: model for model in models}
        self._backend: Backend = models[0].backend

    def persistent_load(self, identity: Any) -> Any:
        kind, value = identity
        return self._models[value] if kind == "model" else self._backend.place(torch.tensor(value))


def refuse_if_diverged(outcome: Outcome, method: Method, settings: Settings) -> None:
    wildest = method.wildest_movement
    numbers = (outcome.probabilities, outcome.gradient_norms)
    is_finite = all(tensor is None or tensor.isfinite().all() for tensor in numbers)
    if is_finite and (outcome.movement is None or outcome.movement <= wildest):
        return
    if settings.rate:
        raise Refusal(
            f"Adaptation diverged at the rate {settings.rate:g}, so its answers would mean "
            "nothing: choose a lower rate."
        )
    raise Refusal("The models' answers are not finite numbers: their weights are unusable.")
