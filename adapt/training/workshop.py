"""Trains a pack's models one by one in a folder beside the pack, which appears only when whole."""

import json
import shutil
from dataclasses import asdict, replace
from pathlib import Path

from safetensors.torch import save
from torch import Tensor

from adapt import hub
from adapt.backend import Backend, computing
from adapt.errors import Refusal
from adapt.files import write_whole
from adapt.models import checkpoint, norms
from adapt.models.loader import load_backbone
from adapt.models.manifest import Checkpoint
from adapt.models.networks import Model
from adapt.models.pack import MANIFEST, Pack, open_pack
from adapt.training import blueprint, card, fresh, quick, statistics
from adapt.training.corpus import Corpus, Split
from adapt.training.examples import Examples, Material, class_accuracy
from adapt.training.loop import fit
from adapt.training.objectives import Objective
from adapt.training.options import Options
from adapt.training.recipes import recipe_for


class Workshop:
    def __init__(
        self, corpus: Corpus, options: Options, start: Pack | None, out: Path, backend: Backend
    ) -> None:
        self.corpus, self.options, self.start, self.backend = corpus, options, start, backend
        self.blueprint = start.manifest if start else blueprint.of_new_pack(corpus, options)
        self.out = out.resolve()
        self.folder = self.out.with_name(f"{self.out.name}.training")
        self._claim()
        self.imagenet = load_backbone(self.blueprint.backbone)

    def make_pack(self) -> Pack:
        finished = {
            kind: {
                name: self._checkpoint(kind, name, number, entry)
                for number, (name, entry) in enumerate(entries.items(), 1)
            }
            for kind, entries in self.blueprint.by_kind.items()
        }
        recipe = {"command": card.command(self.options), "computed on": self.backend.describe()}
        before = {"continued from": self.blueprint.recipe} if self.start else {}
        manifest = self.blueprint.model_copy(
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
        parts = asdict(self.options), self.corpus.digest(), self.blueprint.model_dump()
        described, mark = json.dumps(parts).encode(), self.folder / "training.json"
        if mark.is_file() and mark.read_bytes() == described:
            return
        if self.folder.exists() and any(self.folder.glob("[!.]*")):
            raise Refusal(
                f"{self.folder} holds another training's work, with other pictures or options: "
                "repeat that command to finish it, delete the folder, or choose another --out."
            )
        write_whole(mark, described)

    def _checkpoint(self, kind: str, name: str, number: int, entry: Checkpoint) -> Checkpoint:
        if self.start and not self.options.trains(kind):
            write_whole(self.folder / "pack" / entry.file, self.start.verified(entry).read_bytes())
            return entry
        done = self.folder / f"{kind}-{number}.json"
        if not done.exists():
            progress = done.with_suffix(".progress")
            with computing():
                trained = self._train(kind, name, entry, progress)
            write_whole(done, trained.model_dump_json().encode())
            progress.unlink(missing_ok=True)
        return Checkpoint.model_validate_json(done.read_bytes())

    def _train(self, kind: str, name: str, entry: Checkpoint, progress: Path) -> Checkpoint:
        options, recipe = self.options, recipe_for(kind, self.options)
        title = name if kind == "sources" else f"{self.blueprint.variant} ({name})"
        model = self._model(title, self._first_weights(kind, entry))
        material = self._material(kind, entry.domains)
        if options.quick:
            quick.train(model, kind, material, options.seed, progress)
        else:
            objective = Objective(model, kind, material, recipe, options.entropy)
            fit(model, objective.task(), recipe, options.seed, progress)

        stored = checkpoint.encode(model.weights, self.imagenet, options.compress)
        model = self._model(title, checkpoint.decode(stored, self.imagenet))
        if recipe.averages:
            examples, augmentation = material.training, recipe.augmentation
            statistics.measure_again(model, kind, examples, augmentation, options.seed)
            stored |= {n: t.cpu() for n, t in model.weights.items() if n.endswith(norms.STATISTICS)}
        write_whole(path := self.folder / "pack" / entry.file, save(stored))
        accuracy = class_accuracy(model, kind, material.validation) if material.validation else None
        return entry.model_copy(
            update={"sha256": hub.digest(path), "validation_accuracy": accuracy}
        )

    def _first_weights(self, kind: str, entry: Checkpoint) -> dict[str, Tensor]:
        if not self.start:
            return fresh.fresh_weights(kind, len(self.corpus.classes), self.imagenet, self.options)
        path = self.start.verified(entry)
        weights = checkpoint.read_checkpoint(path, self.imagenet, kind, self.blueprint)
        return checkpoint.with_normalised_classifier(weights) if kind == "sources" else weights

    def _model(self, title: str, weights: dict[str, Tensor]) -> Model:
        placed = {key: self.backend.place(tensor) for key, tensor in weights.items()}
        sizes, variant = self.blueprint.preprocessing, self.blueprint.variant
        return Model(title, "", sizes, placed, self.backend, variant)

    def _material(self, kind: str, domains: tuple[str, ...]) -> Material:
        sizes, classes = self.blueprint.preprocessing, self.corpus.classes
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
