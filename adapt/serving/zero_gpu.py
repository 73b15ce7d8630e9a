"""ZeroGPU lends a GPU for one call at a time, in a forked process that may serve others next.

So a run's state travels there and back as bytes, a few steps a call, and the worker keeps nothing.
"""

import logging
import time
from collections import deque
from collections.abc import Callable, Sequence

import torch

from adapt import backend
from adapt.data import stream
from adapt.data.picture import Picture
from adapt.data.target import TargetSet
from adapt.engine import frozen
from adapt.engine.plan import Plan
from adapt.engine.run import Run
from adapt.engine.stepping import Stepper
from adapt.errors import Refusal
from adapt.methods.outcome import Record
from adapt.models.family import Family
from adapt.models.model_set import ModelSet
from adapt.settings import Settings

DURATION = 20  # seconds asked for; a call starts no step after half of them
MOST_PICTURES = 512  # sent in one call
ON_THE_CPU = "The GPU was refused, most likely for want of quota, so this run went on on the CPU."

Batches = Sequence[Sequence[Picture]]
Lend = Callable[[Plan, bytes, Batches], tuple[list[Record | Refusal], bytes]]


def connect(pack: ModelSet) -> Lend:
    """At start-up, before anything else asks about CUDA."""
    import spaces

    gpu = backend.choose()
    for family in Family:
        for name in pack.domains(family):
            pack.load(family, name, gpu)

    def advance(
        plan: Plan, packed: bytes, batches: Batches
    ) -> tuple[list[Record | Refusal], bytes]:
        torch.set_num_threads(1)  # the parent's threads do not survive the fork
        deadline, models = time.monotonic() + DURATION / 2, plan.load(gpu)
        stepper, answers = Stepper.unpacked(packed, models), frozen.Answers()
        records: list[Record | Refusal] = []
        for pictures in batches:
            try:
                pixels = stream.framed(pictures, plan.framings)
                records.append(stepper.step(models, pictures, pixels, answers))
            except Refusal as refusal:  # an exception would arrive without its text
                return [*records, Refusal(str(refusal))], packed
            if time.monotonic() > deadline:
                break
        return records, stepper.packed()

    return spaces.GPU(duration=DURATION)(advance)


class BorrowingRun(Run):
    """Its own models are on the CPU, where it goes on if the GPU is refused."""

    def __init__(self, target: TargetSet, settings: Settings, pack: ModelSet, lend: Lend) -> None:
        super().__init__(target, settings, pack)
        self._lend: Lend | None = lend
        self._ready: deque[Record | Refusal] = deque()

    def _record(self, stepper: Stepper) -> Record:
        if self._lend and not self._ready:
            self._borrow(self._lend, stepper)
        if not self._ready:
            return super()._record(stepper)
        if isinstance(record := self._ready.popleft(), Refusal):
            raise record
        return record

    def _borrow(self, lend: Lend, stepper: Stepper) -> None:
        steps = int(min(self.steps_wanted, max(1, MOST_PICTURES // len(self.batches[0]))))
        try:
            records, packed = lend(
                self.plan, stepper.packed(), self.batches[stepper.taken :][:steps]
            )
        except Exception as error:  # quota, a full queue and a lost worker share no narrower class
            logging.warning("ZeroGPU refused a run: %s", error)
            self._lend = None
            self.notes.append(ON_THE_CPU)
            return
        self._ready.extend(records)
        self._resume(Stepper.unpacked(packed, self.models))
