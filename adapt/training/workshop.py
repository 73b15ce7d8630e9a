"""Trains a pack's models one by one in a folder beside the pack, which appears only when whole."""

import json
import re
import shutil
from dataclasses import asdict, replace
from pathlib import Path

from safetensors.torch import save

from adapt import hub
from adapt.backend import Backend, refusing_out_of_memory
from adapt.errors import Refusal
from adapt.files import write_whole
from adapt.models import checkpoint
from adapt.models.loader import load_backbone
from adapt.models.manifest import Checkpoint, Manifest
from adapt.models.pack import MANIFEST, Pack, open_pack
from adapt.training import card, fresh, quick
from adapt.training.corpus import Corpus, Split
from adapt.training.examples import Examples, Material, class_accuracy
from adapt.training.loop import fit
from adapt.training.objectives import Objective
from adapt.training.options import Options
from adapt.training.recipes import recipe_for


class Workshop:
    def __init__(self, corpus: Corpus, options: Options, out: Path, backend: Backend) -> None:
        self.corpus, self.options, self.backend = corpus, options, backend
        self.out = out.resolve()
        self.folder = self.out.with_name(f"{self.out.name}.training")
        self._claim()
        self.imagenet = load_backbone(fresh.BACKBONES[options.backbone])

    def make_pack(self) -> Pack:
        options, domains = self.options, tuple(self.corpus.labelled)
        wanted: dict[str, dict[str, tuple[str, ...]]] = {
            "sources": {name: (name,) for name in domains},
            "ges": {"all": domains},
        }
        if options.leave_one_out and len(domains) > 1:
            for name in domains:
                wanted["ges"][f"without-{name}"[:100]] = tuple(d for d in domains if d != name)
        sources, ges = (
            {
                name: self._checkpoint(kind, name, number, own)
                for number, (name, own) in enumerate(models.items(), 1)
                if options.networks in ("both", kind)
            }
            for kind, models in wanted.items()
        )
        manifest = Manifest(
            format=1,
            name=self.out.name[:100],
            classes=self.corpus.classes,
            backbone=fresh.BACKBONES[options.backbone],
            preprocessing=fresh.preprocessing(options),
            recipe={"command": card.command(options), "computed on": self.backend.describe()},
            sources=sources,
            ges=ges,
            variant=options.variant,
        )
        staged = self.folder / "pack"
        write_whole(staged / MANIFEST, manifest.model_dump_json(indent=2).encode())
        write_whole(staged / "README.md", card.model_card(manifest, self.corpus, options).encode())
        staged.rename(self.out)  # which fails, and loses nothing, if files have appeared there
        shutil.rmtree(self.folder)
        return open_pack(self.out)

    def _claim(self) -> None:
        """Only the same training may go on in the folder."""
        described = json.dumps([asdict(self.options), self.corpus.digest()]).encode()
        mark = self.folder / "training.json"
        if mark.is_file() and mark.read_bytes() == described:
            return
        if self.folder.exists() and any(self.folder.glob("[!.]*")):
            raise Refusal(
                f"{self.folder} holds another training's work, with other pictures or options: "
                "repeat that command to finish it, delete the folder, or choose another --out."
            )
        write_whole(mark, described)

    def _checkpoint(
        self, kind: str, name: str, number: int, domains: tuple[str, ...]
    ) -> Checkpoint:
        done = self.folder / f"{kind}-{number}.json"
        if not done.exists():
            slug = re.sub(r"[^\w-]+", "_", name, flags=re.ASCII)
            file, progress = f"{kind}/{number}-{slug}.safetensors", done.with_suffix(".progress")
            with refusing_out_of_memory():
                entry = self._train(kind, name, domains, file, progress)
            write_whole(done, entry.model_dump_json().encode())
            progress.unlink(missing_ok=True)
        return Checkpoint.model_validate_json(done.read_bytes())

    def _train(
        self, kind: str, name: str, domains: tuple[str, ...], file: str, progress: Path
    ) -> Checkpoint:
        options, classes = self.options, len(self.corpus.classes)
        title = name if kind == "sources" else f"{options.variant} ({name})"
        model = fresh.fresh_model(title, kind, classes, self.imagenet, options, self.backend)
        material = self._material(kind, domains)
        if options.quick:
            quick.train(model, kind, material, options.seed, progress)
        else:
            recipe = recipe_for(kind, options)
            objective = Objective(model, kind, material, recipe.augmentation, options.entropy)
            fit(model, objective.task(), recipe, options.seed, progress)

        stored = checkpoint.encode(model.weights, self.imagenet, options.compress)
        write_whole(path := self.folder / "pack" / file, save(stored))
        read_back = checkpoint.decode(stored, self.imagenet)
        model = replace(model, weights={n: self.backend.place(t) for n, t in read_back.items()})
        return Checkpoint(
            file=file,
            sha256=hub.digest(path),
            domains=domains,
            unlabelled=tuple(self.corpus.unlabelled) if kind == "ges" else (),
            validation_accuracy=class_accuracy(model, kind, material.validation),
        )

    def _material(self, kind: str, domains: tuple[str, ...]) -> Material:
        sizes, classes = fresh.preprocessing(self.options), self.corpus.classes
        size = sizes.source_size if kind == "sources" else sizes.ges_size
        labelled = Split.joined([self.corpus.labelled[name] for name in domains])
        unlabelled = Split.joined(list(self.corpus.unlabelled.values()))
        training = Examples.of(labelled.training, size, classes)
        material = Material(
            training, Examples.of(labelled.validation, size, classes), training, None
        )
        if kind == "sources" or not unlabelled.training:
            return material
        if not self.options.adapt_to:
            every = labelled.training + unlabelled.training + unlabelled.validation
            return replace(material, puzzles=Examples.of(every, size, classes))
        return replace(
            material,
            puzzles=Examples.of(unlabelled.training, size, classes),
            puzzle_validation=Examples.of(unlabelled.validation, size, classes),
        )
