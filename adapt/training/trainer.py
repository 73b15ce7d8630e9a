"""Trains a pack's models one by one in a folder beside the pack, which appears only when whole."""

import json
import shutil
from dataclasses import asdict, replace
from pathlib import Path

from safetensors.torch import save
from torch import Tensor

from adapt.backend import Backend, computing
from adapt.data import hub
from adapt.errors import Refusal
from adapt.files import write_whole
from adapt.models import checkpoint, norms
from adapt.models.family import Family
from adapt.models.loader import load_backbone
from adapt.models.manifest import Checkpoint
from adapt.models.networks import NETWORKS, Model
from adapt.models.pack import MANIFEST, Pack, open_pack
from adapt.training import card, fresh, manifests, quick, statistics
from adapt.training.corpus import Corpus, Split
from adapt.training.examples import Examples, Material, class_accuracy
from adapt.training.loop import fit
from adapt.training.objectives import Objective
from adapt.training.options import Options
from adapt.training.recipes import recipe_for


class Trainer:
    def __init__(
        self, corpus: Corpus, options: Options, start: Pack | None, out: Path, backend: Backend
    ) -> None:
        self.corpus, self.options, self.start, self.backend = corpus, options, start, backend
        self.manifest = start.manifest if start else manifests.of_new_pack(corpus, options)
        self.out = out.resolve()
        self.folder = self.out.with_name(f"{self.out.name}.training")
        self._claim()
        self.imagenet = load_backbone(self.manifest.backbone)

    def make_pack(self) -> Pack:
        finished = {
            str(family): {
                name: self._checkpoint(family, name, number, entry)
                for number, (name, entry) in enumerate(entries.items(), 1)
            }
            for family, entries in self.manifest.by_family.items()
        }
        recipe = {"command": card.command(self.options), "computed on": self.backend.describe()}
        before = {"continued from": self.manifest.recipe} if self.start else {}
        manifest = self.manifest.model_copy(
            update={"name": self.out.name[:100], "recipe": recipe | before, **finished}
        )
        staged, text = self.folder / "pack", card.model_card(manifest, self.corpus, self.options)
        write_whole(staged / MANIFEST, manifest.model_dump_json(indent=2).encode())
        write_whole(staged / "README.md", text.encode())
        if self.out.exists():  # Windows cannot rename onto a folder, even an empty one
            self.out.rmdir()  # which fails, and loses nothing, if files have appeared there
        staged.rename(self.out)
        shutil.rmtree(self.folder)
        return open_pack(self.out)

    def _claim(self) -> None:
        """Only the same training may go on in the folder."""
        parts = asdict(self.options), self.corpus.digest(), self.manifest.model_dump()
        described, mark = json.dumps(parts).encode(), self.folder / "training.json"
        if mark.is_file() and mark.read_bytes() == described:
            return
        if self.folder.exists() and any(self.folder.glob("[!.]*")):
            raise Refusal(
                f"{self.folder} holds another training's work, with other pictures or options: "
                "repeat that command to finish it, delete the folder, or choose another --out."
            )
        write_whole(mark, described)

    def _checkpoint(self, family: Family, name: str, number: int, entry: Checkpoint) -> Checkpoint:
        if self.start and not self.options.trains(family):
            write_whole(self.folder / "pack" / entry.file, self.start.verified(entry).read_bytes())
            return entry
        done = self.folder / f"{family}-{number}.json"
        if not done.exists():
            progress = done.with_suffix(".progress")
            with computing():
                trained = self._train(family, name, entry, progress)
            write_whole(done, trained.model_dump_json().encode())
            progress.unlink(missing_ok=True)
        return Checkpoint.model_validate_json(done.read_bytes())

    def _train(self, family: Family, name: str, entry: Checkpoint, progress: Path) -> Checkpoint:
        options, recipe = self.options, recipe_for(family, self.options)
        title = name if family == Family.STREAM else f"{self.manifest.variant} ({name})"
        model = self._model(family, title, self._first_weights(family, entry))
        material = self._material(family, entry.domains)
        if options.quick:
            quick.train(model, family, material, options.seed, progress)
        else:
            objective = Objective(model, family, material, recipe, options.entropy)
            fit(model, objective.task(), recipe, options.seed, progress)

        stored = checkpoint.encode(model.weights, self.imagenet, options.compress)
        model = self._model(family, title, checkpoint.decode(stored, self.imagenet))
        if recipe.averages:
            examples, augmentation = material.training, recipe.augmentation
            statistics.measure_again(model, family, examples, augmentation, options.seed)
            stored |= {n: t.cpu() for n, t in model.weights.items() if n.endswith(norms.STATISTICS)}
        write_whole(path := self.folder / "pack" / entry.file, save(stored))
        accuracy = class_accuracy(model, material.validation) if material.validation else None
        return entry.model_copy(
            update={"sha256": hub.digest(path), "validation_accuracy": accuracy}
        )

    def _first_weights(self, family: Family, entry: Checkpoint) -> dict[str, Tensor]:
        if not self.start:
            return fresh.fresh_weights(
                family, len(self.corpus.classes), self.imagenet, self.options
            )
        path = self.start.verified(entry)
        weights = checkpoint.read_checkpoint(path, self.imagenet, family, self.manifest)
        return (
            checkpoint.with_normalised_classifier(weights) if family == Family.STREAM else weights
        )

    def _model(self, family: Family, title: str, weights: dict[str, Tensor]) -> Model:
        placed = {key: self.backend.place(tensor) for key, tensor in weights.items()}
        sizes, variant = self.manifest.preprocessing, self.manifest.variant
        return NETWORKS[family](title, "", sizes, placed, self.backend, variant)

    def _material(self, family: Family, domains: tuple[str, ...]) -> Material:
        sizes, classes = self.manifest.preprocessing, self.corpus.classes
        size = sizes.size(family)
        labelled = Split.joined([self.corpus.labelled[name] for name in domains])
        unlabelled = Split.joined(list(self.corpus.unlabelled.values()))
        training = Examples.of(labelled.training, size, classes)
        material = Material(
            training, Examples.of(labelled.validation, size, classes), training, None
        )
        if family == Family.STREAM or not unlabelled.training:
            return material
        if not self.options.adapt_to:
            every = labelled.training + unlabelled.training + unlabelled.validation
            return replace(material, puzzles=Examples.of(every, size, classes))
        return replace(
            material,
            puzzles=Examples.of(unlabelled.training, size, classes),
            puzzle_validation=Examples.of(unlabelled.validation, size, classes),
        )
