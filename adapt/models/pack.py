"""Packs of checkpoints: bundled, in a folder or on the Hub. Opening one needs no PyTorch."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from adapt.data import hub
from adapt.data.images import LONGEST_SIDE
from adapt.data.picture import Framing
from adapt.errors import Refusal, validating
from adapt.models.family import Family
from adapt.models.manifest import WITH_AUXILIARY_PUZZLES, Checkpoint, Manifest
from adapt.models.model_set import ModelSet, activation_bytes
from adapt.paths import WEIGHTS

if TYPE_CHECKING:
    from adapt.backend import Backend
    from adapt.models.networks import Model
    from adapt.models.norms import Weights
    from adapt.models.source import Source

MANIFEST = "pack.json"

_EXAMPLE = """\
import json, torch, torchvision, safetensors.torch, PIL.Image, torchvision.transforms.functional as T
picture = T.to_tensor(PIL.Image.open("picture.jpg").convert("RGB").resize(({source_size}, {source_size}), 2))
answers, nn = [], torch.nn
for folder in {folders}:
    classes, net = json.load(open(f"{{folder}}/classes.json")), nn.Sequential()
    net.backbone = torchvision.models.{architecture}(); width, net.backbone.fc = net.backbone.fc.in_features, nn.Identity()
    net.bottleneck, net.bn, net.classifier = nn.Linear(width, 256), nn.BatchNorm1d(256), nn.Linear(256, len(classes))
    net.load_state_dict(safetensors.torch.load_file(f"{{folder}}/model.safetensors"))
    answers.append(net.eval()(T.normalize(picture, {mean}, {deviation})[None]).softmax(1))
print(classes[torch.cat(answers).mean(0).argmax()])"""  # noqa: E501


@dataclass(frozen=True)
class Pack(ModelSet):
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

    @property
    def variant(self) -> str:
        return self.manifest.variant

    def checkpoints(self, family: Family) -> dict[str, Checkpoint]:
        return self.manifest.by_family[family]

    def size(self, family: Family) -> int:
        return self.manifest.preprocessing.size(family)

    def domains(self, family: Family) -> dict[str, tuple[str, ...]]:
        return {name: entry.domains for name, entry in self.checkpoints(family).items()}

    def hashes(self, family: Family) -> dict[str, str]:
        return {name: entry.sha256 for name, entry in self.checkpoints(family).items()}

    def identity(self) -> list[object]:
        manifest = self.manifest
        return [manifest.classes, manifest.backbone.sha256, manifest.preprocessing.model_dump()]

    def framings(self, family: Family) -> list[Framing]:
        return [Framing(self.size(family))]

    def activation_bytes(self, family: Family) -> float:
        return activation_bytes(self.manifest.backbone.architecture, self.size(family))

    def load(self, family: Family, name: str, backend: "Backend") -> "Model":
        from adapt.models.loader import load_model  # needs PyTorch

        return load_model(self, family, name, backend)

    def narrowed(self, classes: Sequence[str]) -> ModelSet:
        raise Refusal(
            f"The setting classes is for stock models, and {self.name} is a pack: leave it out, "
            "or give --model."
        )

    @property
    def side(self) -> int:
        return max(LONGEST_SIDE, *map(self.size, Family))

    def exported(self, source: "Source", adapted: "Weights") -> dict[str, bytes]:
        from safetensors.torch import save  # needs PyTorch

        tensors = {name: t.cpu().contiguous() for name, t in {**source.weights, **adapted}.items()}
        classes = json.dumps(self.classes).encode()
        return {"model.safetensors": save(tensors), "classes.json": classes}

    def loading_example(self, folders: Sequence[str]) -> str:
        preprocessing, architecture = (
            self.manifest.preprocessing,
            self.manifest.backbone.architecture,
        )
        return _EXAMPLE.format(
            folders=list(folders), architecture=architecture, **dict(preprocessing)
        )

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
