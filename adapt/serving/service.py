"""What one server holds: the packs that its operator named, its lessons, rooms and runs."""

import functools
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from adapt import backend
from adapt.backend.choice import is_zero_gpu
from adapt.data.target import TargetSet
from adapt.errors import Refusal
from adapt.models.model_set import ModelSet
from adapt.models.opening import IMAGENET
from adapt.models.pack import Pack, bundled_packs, open_pack
from adapt.models.timm_models import imagenet_resnets, open_models
from adapt.serving import memory, zero_gpu
from adapt.serving.replays import Replays
from adapt.serving.rooms import Rooms
from adapt.serving.runs import Runs
from adapt.settings import MACHINE, Settings, parse
from adapt.teaching.lessons import Lesson, read_lessons

KEEP_SECONDS = 3600  # uploads, and the work of a visitor who has gone quiet
_SMALL_UPLOAD = 20e6  # bytes; there is always room for one of these


class Service:
    def __init__(
        self,
        extra_packs: Sequence[str] = (),
        machine: Settings | None = None,
        cache: Path | None = None,
        models: Sequence[str] = (),
    ) -> None:
        self.machine = machine or Settings()
        self.packs: dict[str, Pack] = {}
        self._aliases: dict[str, str] = {}
        for given in [*extra_packs, *bundled_packs()]:
            pack = open_pack(given)
            if pack not in self.packs.values():
                # A copy of a bundled pack must not take the bundled one's name.
                taken = pack.name in self.packs or (
                    pack.name != given and pack.name in bundled_packs()
                )
                name = f"{pack.name} ({len(self.packs) + 1})" if taken else pack.name
                self.packs[name], self._aliases[given] = pack, name
        self.stock: dict[str, ModelSet] = {}
        for stock in [*([open_models(models)] if models else []), imagenet_resnets(IMAGENET)]:
            self.stock[stock.name + " (timm)" * (stock.name in self.packs)] = stock
        self.default_models = next(iter(self.stock)) if models else self.default_pack
        lend = None
        if is_zero_gpu():
            lend = zero_gpu.connect(self.packs[self.default_pack])
            self.machine = replace(self.machine, device="cpu", cuda_graphs=False)
        backend.choose(self.machine.device, self.machine.precision, self.machine.cuda_graphs)
        self.runs, self.rooms = Runs(Replays(cache), lend), Rooms()
        self.host = "127.0.0.1"  # where the page listens
        self.upload_folder: Path | None = None
        self._uploads: weakref.WeakKeyDictionary[object, int] = weakref.WeakKeyDictionary()

    @functools.cached_property
    def lessons(self) -> dict[str, Lesson]:
        return read_lessons()

    @property
    def default_pack(self) -> str:
        return next(iter(self.packs))

    def models(self, name: str) -> ModelSet:
        """A pack, or stock models."""
        return self.stock.get(name) or self.pack(name)

    def pack(self, name: str) -> Pack:
        """Only ever one that the operator named."""
        if name not in self.packs:
            raise Refusal(f"This server offers only the packs {', '.join(self.packs)}.")
        return self.packs[name]

    def settings(self, values: Mapping[str, Any]) -> Settings:
        """A visitor's settings. How the machine computes is for its operator alone to say."""
        machine = {name: getattr(self.machine, name) for name in MACHINE}
        settings = parse({"pack": self.default_pack, **values})
        name = self._aliases.get(settings.pack, settings.pack)
        if settings.model:
            raise Refusal(f"Give one of this server's models as the pack: {', '.join(self.stock)}.")
        self.models(name)
        return replace(settings, pack=name, **machine)

    def uploaded(self, path: str) -> Path:
        """One file, at <folder>/<unguessable name>/<its name>. A folder would be everyone's."""
        file, folder = Path(path).resolve(), self.upload_folder
        if not (folder and file.parent.parent == folder.resolve() and file.is_file()):
            raise Refusal("The server does not have that upload, or no longer: send it again.")
        return file

    def hold_upload(self, holder: object, target: TargetSet) -> None:
        """Counts it in place of the holder's last one, or refuses it."""
        own = 0 if target.name else sum(len(picture.data) for picture in target.pictures)
        theirs = [size for other, size in list(self._uploads.items()) if other is not holder]
        large = sum(size for size in theirs if size > _SMALL_UPLOAD)
        if own > _SMALL_UPLOAD and large and own + large > memory.held_budget():
            raise Refusal(
                "The server is holding other large uploads: try fewer pictures, or try again later."
            )
        self._uploads[holder] = own
