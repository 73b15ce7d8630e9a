"""The one loader: from any pack to weights on a device."""

import threading
from collections.abc import Sequence

from torch import Tensor

from adapt.backend import Backend
from adapt.data import hub
from adapt.errors import Refusal
from adapt.models.checkpoint import read_backbone, read_checkpoint, read_permutations
from adapt.models.family import Family
from adapt.models.manifest import Backbone
from adapt.models.networks import NETWORKS, Model
from adapt.models.pack import Pack
from adapt.models.puzzles import TURNS, Puzzle

_loading = threading.Lock()
_loaded: dict[tuple[object, ...], Model] = {}
_permutations: dict[str, list[list[int]]] = {}


def load_model(pack: Pack, family: Family, name: str, backend: Backend) -> Model:
    """Loaded once in a process, and shared."""
    key = (pack.folder, pack.manifest.model_dump_json(), family, name, backend)
    with _loading:
        if key not in _loaded:
            _loaded[key] = _load(pack, family, name, backend)
        return _loaded[key]


def _load(pack: Pack, family: Family, name: str, backend: Backend) -> Model:
    base, preprocessing = pack.manifest.backbone, pack.manifest.preprocessing
    entry = pack.checkpoints(family)[name]
    path = pack.verified(entry)
    weights = read_checkpoint(path, load_backbone(base), family, pack.manifest)
    placed = {key: backend.place(tensor) for key, tensor in weights.items()}
    hashes = f"{entry.sha256} {base.sha256}"
    return NETWORKS[family](name, hashes, preprocessing, placed, backend, pack.manifest.variant)


def load_backbone(base: Backbone) -> dict[str, Tensor]:
    path = hub.download(base.repository, "model.safetensors", base.revision, sha256=base.sha256)
    return read_backbone(path)


def load_puzzles(pack: Pack) -> Sequence[Puzzle]:
    """Of the pack's first GeS model, without loading it or its backbone."""
    if not pack.has_puzzles:
        raise Refusal(f"The pack {pack.name} has no GeS models, so no puzzles: choose another.")
    if pack.manifest.variant == "rotation":
        return range(TURNS)
    entry = next(iter(pack.manifest.ges.values()))
    if entry.sha256 not in _permutations:
        _permutations[entry.sha256] = read_permutations(pack.verified(entry))
    return _permutations[entry.sha256]
