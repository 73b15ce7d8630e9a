"""A saved state: what a stream method has learned, as safetensors with a JSON description."""

import hashlib
import json
import os
import random
from collections.abc import Iterator, MutableMapping, MutableSequence, Sequence
from dataclasses import dataclass, is_dataclass
from typing import Any, Literal

import torch
from pydantic import BaseModel, ConfigDict, NonNegativeInt, PositiveInt
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from adapt.errors import Refusal, check_format, validating
from adapt.models.source import Classifier
from adapt.settings import Settings

FORMAT = 1
_KEY = "shift-lab-state"


class Description(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    format: Literal[1] = 1
    settings: Settings
    sources: dict[str, str]  # their fingerprints, in the order of the state
    batches: NonNegativeInt
    values: dict[str, Any] = {}  # the parts of the state that are not tensors
    # Of a wrapped module:
    input_shape: tuple[PositiveInt, ...] | None = None
    features: str | dict[str, str] | None = None


@dataclass(frozen=True)
class Saved:
    description: Description
    tensors: dict[str, Tensor]

    @classmethod
    def of(cls, state: Any, sources: Sequence[Classifier], **fields: Any) -> "Saved":
        tensors, values = {}, {}
        for path, holder, key in _places([state]):
            if isinstance(value := holder[key], Tensor):
                tensors[path] = value.detach().cpu().contiguous().clone()
            else:
                values[path] = value.getstate() if isinstance(value, random.Random) else value
        fingerprints = {source.name: source.fingerprint for source in sources}
        return cls(Description(sources=fingerprints, values=values, **fields), tensors)

    def encoded(self) -> bytes:
        text = self.description.model_dump_json()
        return save(self.tensors, {_KEY: text, "checksum": _checksum(self.tensors, text)})

    def matching[S: Classifier](self, sources: Sequence[S]) -> list[S]:
        """The state's own sources, in its order. Any others are refused."""
        wanted, left = self.description.sources, list(sources)
        found = []
        for name, fingerprint in wanted.items():
            same = [source for source in left if source.fingerprint == fingerprint]
            if not same:
                raise Refusal(
                    f"This state was learned on {', '.join(wanted)}, and the weights of {name} are "
                    f"not among those of {', '.join(s.name for s in sources)}: give it the same "
                    "models."
                )
            found.append(min(same, key=lambda source: source.name != name))
            left.remove(found[-1])
        if left:
            raise Refusal(f"This state was not learned on {left[0].name}: leave that model out.")
        return found

    def restored(self, fresh: Any, sources: Sequence[Classifier]) -> Any:
        """`fresh` is the method's state at its start, whose values are replaced."""
        root, values = [fresh], self.description.values
        places = list(_places(root))
        if {path for path, _, _ in places} != self.tensors.keys() | values.keys():
            raise Refusal("This state does not fit its method: it may be from another release.")
        for path, holder, key in places:
            if isinstance(old := holder[key], Tensor):
                if (new := self.tensors[path]).shape[1:] != old.shape[1:]:
                    raise Refusal("This state was learned with other classes or features.")
                holder[key] = sources[0].backend.place(new.clone())
            elif isinstance(old, random.Random):
                version, words, spare = values[path]
                old.setstate((version, tuple(words), spare))
            else:
                holder[key] = values[path]
        return root[0]


def read_state(path: str | os.PathLike[str]) -> Saved:
    if not os.path.isfile(path := os.path.expanduser(path)):
        raise Refusal(f"There is no saved state at {path}.")
    try:
        with safe_open(path, "pt") as file:
            notes = file.metadata() or {}
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        fields = dict(json.loads(notes[_KEY]))
    except (SafetensorError, KeyError, ValueError, TypeError):
        raise Refusal(
            f"{path} is not a saved state, or is cut off: give a file from --save."
        ) from None
    check_format(fields.get("format"), FORMAT, "This state")
    if notes.get("checksum") != _checksum(tensors, notes[_KEY]):
        raise Refusal(f"{path} is damaged: copy it again.")
    with validating("this state"):
        return Saved(Description.model_validate(fields), tensors)


def _checksum(tensors: dict[str, Tensor], text: str) -> str:
    digest = hashlib.sha256(text.encode())
    for _, tensor in sorted(tensors.items()):
        digest.update(tensor.flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()


def _places(holder: Any, above: str = "") -> Iterator[tuple[str, Any, Any]]:
    """Each value that a step can change: its path, and the list or dictionary that holds it."""
    keys = range(len(holder)) if isinstance(holder, Sequence) else list(holder)
    for number, key in enumerate(keys):
        path, value = f"{above}/{key if isinstance(key, str) else number}", holder[key]
        if isinstance(value, Classifier | Settings | str) or value is None:
            continue
        if is_dataclass(value):
            yield from _places(vars(value), path)
        elif isinstance(value, tuple | list | dict):
            yield from _places(value, path)
        elif isinstance(value, Tensor | random.Random | int | float) and isinstance(
            holder, MutableMapping | MutableSequence
        ):
            yield path, holder, key
        else:
            raise Refusal(
                f"This method's state holds a {type(value).__name__} that cannot be saved: keep "
                "tensors and numbers in dataclasses, lists and dictionaries."
            )
