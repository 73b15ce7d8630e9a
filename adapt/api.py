"""The Python API."""

# PyTorch takes seconds to import, and a refusal should not wait.
__lazy_modules__ = ["adapt.engine.adapter", "adapt.engine.run", "adapt.engine.state"]

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from adapt.data.catalogue import open_target
from adapt.data.target import Item, read_items
from adapt.engine.adapter import SETTINGS, Adapter, Features, Modules
from adapt.engine.run import Run
from adapt.engine.state import Saved, read_state
from adapt.errors import Refusal
from adapt.evaluation.result import Result
from adapt.models.opening import open_set
from adapt.settings import MACHINE, Settings, parse

type File = str | os.PathLike[str]

# A resumed run takes these anew. The state fixes the others.
_OF_THE_STREAM = ("order", "shift", "severity", "limit", "domain", "labels", *MACHINE)
_CHANGEABLE = (*_OF_THE_STREAM, "pack", "model", "seed", "rate", "batch_size")


def start(path: Item | Iterable[Item], *, resume: File | None = None, **settings: Any) -> Run:
    """A run to iterate batch by batch: on a file, a folder, a PIL image, or a list of pictures."""
    is_path = isinstance(path, str | os.PathLike)
    settings = settings if is_path else {"order": "as-given"} | settings  # to line up with a list
    parsed, saved = parse(settings), read_state(resume) if resume else None
    if saved:
        parsed = _resumed(saved, {name: vars(parsed)[name.replace("-", "_")] for name in settings})
    models = open_set(parsed)
    if isinstance(path, str | os.PathLike):
        name = path if isinstance(path, str) else Path(path)
        target = open_target(name, models.classes, parsed.domain, models.side)
    else:
        items = list(path) if isinstance(path, Iterable) else [path]
        target = read_items(items, models.classes, models.side)
    return Run(target, parsed, models, resumed=saved)


def classify(path: Item | Iterable[Item], **settings: Any) -> Result:
    """The whole run at once."""
    return start(path, **settings).finish()


def wrap(
    models: "Modules", method: str = "tepla-plus", *, features: "Features" = None, **settings: Any
) -> Adapter:
    """An adapter round a module, a list of them, or {name: module}. They are never changed."""
    parsed = parse(settings | {"method": method})
    if other := parsed.changes().keys() - {*SETTINGS}:
        raise Refusal(
            f"wrap would ignore the setting {min(other)}: it takes {', '.join(SETTINGS)}."
        )
    return Adapter(models, parsed, features)


def load(path: File, models: "Modules") -> Adapter:
    """The adapter that was saved, round the same modules."""
    saved = read_state(path)
    description = saved.description
    if description.batches and not description.input_shape:
        raise Refusal(f"{path} is the state of a run on files: go on with --resume, or export it.")
    adapter = Adapter(models, description.settings, description.features)
    adapter.resume(saved)
    return adapter


def _resumed(saved: Saved, given: Mapping[str, Any]) -> Settings:
    if saved.description.input_shape:
        raise Refusal("This state is a wrapped module's: open it with adapt.load.")
    before = vars(saved.description.settings)
    for name in given.keys() - {*_CHANGEABLE}:
        is_left_open = name == "sources" or given[name] == ("folders",)  # and is checked later
        if given[name] != before[name] and not is_left_open:
            raise Refusal(
                f"This state was learned with {name} {before[name]}, not {given[name]}: "
                "leave that setting out."
            )
    dropped = {*_OF_THE_STREAM, *(("pack", "model") if given.keys() & {"pack", "model"} else ())}
    kept = {name: value for name, value in before.items() if name not in dropped}
    if "model" in given:  # whose names may differ; their weights are checked
        kept["sources"] = None
    return parse(kept | {name: value for name, value in given.items() if name != "classes"})
