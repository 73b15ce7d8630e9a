"""Packs of checkpoints: bundled, in a folder or on the Hub, all through one loader."""

import threading
from dataclasses import dataclass
from pathlib import Path

from adapt import hub
from adapt.backend import Backend
from adapt.errors import Refusal
from adapt.models.checkpoint import read_backbone, read_checkpoint, read_permutations
from adapt.models.manifest import Checkpoint, Manifest
from adapt.models.networks import Model
from adapt.paths import WEIGHTS
from adapt.validation import validating

MANIFEST = "pack.json"

_loading = threading.Lock()
_loaded: dict[tuple[object, ...], Model] = {}


@dataclass(frozen=True)
class Pack:
    manifest: Manifest
    folder: Path
    repository: str | None = None  # on the Hub; `folder` is then its snapshot in the cache

    @property
    def name(self) -> str:
        return self.manifest.name

    @property
    def classes(self) -> tuple[str, ...]:
        return self.manifest.classes

    def checkpoints(self, kind: str) -> dict[str, Checkpoint]:
        return self.manifest.sources if kind == "sources" else self.manifest.ges

    def size(self, kind: str) -> int:
        sizes = self.manifest.preprocessing
        return sizes.source_size if kind == "sources" else sizes.ges_size

    def permutations(self) -> list[list[int]]:
        """Of the first GeS model, read without loading it or its backbone."""
        if not self.manifest.ges:
            raise Refusal(f"The pack {self.name} has no GeS models, so no puzzles: choose another.")
        return read_permutations(self._verified(next(iter(self.manifest.ges.values()))))

    def model(self, kind: str, name: str, backend: Backend) -> Model:
        """Loaded once in a process, and shared."""
        key = (self.folder, self.manifest.model_dump_json(), kind, name, backend)
        with _loading:
            if key not in _loaded:
                _loaded[key] = self._load(kind, name, backend)
            return _loaded[key]

    def _load(self, kind: str, name: str, backend: Backend) -> Model:
        base, entry = self.manifest.backbone, self.checkpoints(kind)[name]
        path = self._verified(entry)
        imagenet = read_backbone(
            hub.download(base.repository, "model.safetensors", base.revision, sha256=base.sha256)
        )
        weights = read_checkpoint(path, imagenet, kind, base.architecture, len(self.classes))
        fingerprint = f"{entry.sha256} {base.sha256} {self.manifest.preprocessing}"
        placed = {key: backend.place(tensor) for key, tensor in weights.items()}
        return Model(name, fingerprint, self.manifest.preprocessing, placed, backend)

    def _verified(self, entry: Checkpoint) -> Path:
        if self.repository:
            return hub.download(self.repository, entry.file, self.folder.name, sha256=entry.sha256)
        path = self.folder / entry.file
        if not path.is_file() or hub.digest(path) != entry.sha256:
            raise Refusal(
                f"{entry.file} of the pack {self.name} is missing or does not match its hash: "
                "copy the pack again."
            )
        return path


def bundled_packs() -> list[str]:
    return sorted(path.parent.name for path in WEIGHTS.glob(f"*/{MANIFEST}"))


def open_pack(name: str | Path) -> Pack:
    """By a bundled pack's name, a folder, or OWNER/REPO. Only the manifest is read here."""
    name, repository = str(name), None
    if name in bundled_packs():
        folder = WEIGHTS / name
    elif Path(name).is_dir():
        folder = Path(name).resolve()
    elif hub.is_repository_name(name):
        repository, folder = name, hub.download(name, MANIFEST).parent
    else:
        raise Refusal(
            f"There is no pack '{name}': give {', '.join(bundled_packs())}, "
            "a folder, or a Hub repository as OWNER/REPO."
        )
    if not (folder / MANIFEST).is_file():
        raise Refusal(f"The folder '{name}' is not a pack: it has no {MANIFEST}.")
    with validating(f"the {MANIFEST} of '{name}'"):
        manifest = Manifest.model_validate_json((folder / MANIFEST).read_bytes())
    return Pack(manifest, folder, repository)
