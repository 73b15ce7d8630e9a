"""Packs of checkpoints: bundled, in a folder or on the Hub. Opening one needs no PyTorch."""

import os
from dataclasses import dataclass
from pathlib import Path

from adapt import hub
from adapt.data.images import LONGEST_SIDE
from adapt.errors import Refusal
from adapt.models.manifest import WITH_AUXILIARY_PUZZLES, Checkpoint, Manifest
from adapt.paths import WEIGHTS
from adapt.validation import validating

MANIFEST = "pack.json"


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

    @property
    def has_puzzles(self) -> bool:
        return bool(self.manifest.ges) and self.manifest.variant in WITH_AUXILIARY_PUZZLES

    def checkpoints(self, kind: str) -> dict[str, Checkpoint]:
        return self.manifest.by_kind[kind]

    def size(self, kind: str) -> int:
        sizes = self.manifest.preprocessing
        return sizes.source_size if kind == "sources" else sizes.ges_size

    @property
    def side(self) -> int:
        """How many pixels to keep along each side of a picture."""
        return max(LONGEST_SIDE, self.size("sources"), self.size("ges"))

    def verified(self, entry: Checkpoint) -> Path:
        """The checkpoint's file, downloaded if need be, with its hash checked."""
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
    elif os.path.isdir(expanded := os.path.expanduser(name)):
        folder = Path(expanded).resolve()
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
