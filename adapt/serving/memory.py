"""What a run will take, estimated from measurements, and what the server may spend."""

import contextlib
from pathlib import Path

import psutil

from adapt.engine.plan import Plan
from adapt.errors import Refusal
from adapt.limits import Limit

SINGLE_RUN = 50e6
_STEP_SHARE = 0.8
_HELD_SHARE = 0.06  # for each of: live runs, one-picture runs and large uploads


def _machine_bytes() -> float:
    total = psutil.virtual_memory().total
    with contextlib.suppress(OSError, ValueError):  # a container sees its host's memory
        total = min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return total


LIMIT = Limit("memory_gb", round(_machine_bytes() / 1e9, 1), "GB")


def held_budget() -> float:
    return LIMIT.value * 1e9 * _HELD_SHARE


def held_by(plan: Plan) -> float:
    """Between its steps: the batches decoded ahead, and the run's own tensors."""
    batch = plan.settings.batch_size * 3 * len(plan.framings) * plan.size**2
    return 4 * batch + (3e6 + 8e3 * len(plan.pack.classes)) * len(plan.checkpoints)


def step_budget() -> float:
    return LIMIT.value * 1e9 * _STEP_SHARE


def peak_of(plan: Plan, pictures: int) -> float:
    """What one step takes on a CPU. Too much for this server is a refusal."""
    settings, method = plan.settings, plan.method
    each = plan.pack.activation_bytes(method.family)
    if method.learns_from_each_picture:
        needed = each * (settings.scrambles or 31) / 2
    else:
        models = 0.5 if method.rate is None else len(plan.checkpoints)
        needed = each * min(settings.batch_size, pictures, settings.limit or pictures) * models
    if needed > (allowed := step_budget()):
        raise Refusal(
            f"A step of this run would take about {needed / 1e9:.1f} GB, and this server can spare "
            f"{allowed / 1e9:.1f} (see {LIMIT.variable}): choose a smaller batch or fewer sources."
        )
    return needed
