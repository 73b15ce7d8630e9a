"""The tables and the figure of the GeOS paper. All but `steps` train the packs that they need."""

import hashlib
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from adapt.data.tree import Tree
from adapt.errors import Refusal
from adapt.experiments import tables
from adapt.experiments.accuracy import Protocol
from adapt.experiments.domains import labelled
from adapt.experiments.run_cache import Mark, RunCache, marks_of
from adapt.files import write_whole
from adapt.models.pack import open_pack
from adapt.report import plots
from adapt.settings import Settings
from adapt.training.options import Options
from adapt.training.train import train

ENTROPY_WEIGHTS = (0, 0.1, 0.5, 1)
_GENERALISATION = {
    "Deep All": ("deep-all", "ges"),
    "JiGen": ("jigen", "ges"),
    "JiGen + OS": ("jigen", "jigen-os"),
    "null hypothesis": ("null", "ges"),
    "GeS": ("ges", "ges"),
    "GeOS": ("ges", "geos"),
    "GeS, rotation": ("rotation", "ges"),
    "GeOS, rotation": ("rotation", "geos"),
}
Row = dict[str, list[Mark]]


def steps(protocol: Protocol) -> str:
    """Tables 2 and 5 for a given pack: the gain over GeS after each step of the same episodes."""
    rows: dict[str, Row] = {}
    for name, target in protocol.domains.items():
        runs = protocol.results(name, target, method="geos", trace=True)
        for seed, run in zip(protocol.seeds, runs, strict=True):
            for taken in range(run.settings.iterations + 1):
                title = f"GeOS, {taken} step{'s' * (taken > 1)}" if taken else "GeS"
                marks = [
                    replace(mark, right=bool(step.practice[taken].accuracy))
                    for mark, step in zip(marks_of(run), run.steps, strict=True)
                ]
                for row in [title] + [f"{title}, seed {seed}"] * (len(runs) > 1):
                    rows.setdefault(row, {}).setdefault(name, []).extend(marks)
    return tables.by_domain("Tables 2 and 5", rows)


@dataclass(frozen=True)
class Trials:
    """Packs trained for one question each, kept under `folder` like any other finished cell."""

    data: str
    targets: Sequence[str]
    folder: Path
    schedule: Options
    settings: Settings
    seeds: Sequence[int]

    def marks(self, target: str, method: str, **training: Any) -> list[Mark]:
        marks, tree = [], Tree(self.data)
        others = tuple(name for name in tree.domains() if name != target)
        for seed in self.seeds:
            changes: dict[str, Any] = {"domains": others, "seed": seed} | training
            options = replace(self.schedule, networks="ges", **changes)
            key = hashlib.sha256(f"{Path(self.data).resolve()} {options}".encode()).hexdigest()
            out = self.folder / "packs" / f"{options.variant}-{key[:12]}"
            pack = open_pack(out) if out.exists() else train(self.data, out, options, self.settings)
            pictures = labelled(tree.read(target, pack.classes))
            cache = RunCache(self.folder, pack, self.settings)
            marks += cache.marks(target, [pictures], method=method, seed=seed)
        return marks

    def row(self, method: str, adapts: bool = False, **training: Any) -> Row:
        return {
            name: self.marks(name, method, adapt_to=name if adapts else None, **training)
            for name in self.targets
        }


def _against(baseline: Row, row: Row) -> Row:
    """The same pictures in the same order, paired with another model's answers."""
    return {
        name: [
            replace(mark, frozen_right=other.right)
            for mark, other in zip(row[name], baseline[name], strict=True)
        ]
        for name in row
    }


def variants(trials: Trials) -> str:
    rows = {
        title: trials.row(method, variant=variant)
        for title, (variant, method) in _GENERALISATION.items()
    }
    paired = {title: _against(rows["Deep All"], row) for title, row in rows.items()}
    return tables.by_domain("Tables 1 and 2: gains over Deep All", paired)


def adaptation(trials: Trials) -> str:
    rows = {
        "Deep All": trials.row("ges", variant="deep-all"),
        "JiGen": trials.row("ges", adapts=True, variant="jigen"),
        "GeS": trials.row("ges", adapts=True, variant="ges"),
    }
    paired = {title: _against(rows["Deep All"], row) for title, row in rows.items()}
    return tables.by_domain("Table 3: gains over Deep All", paired)


def entropy(trials: Trials) -> str:
    rows = {
        f"{weight:g}": trials.row("ges", adapts=True, variant="jigen", entropy=weight)
        for weight in ENTROPY_WEIGHTS
    }
    plot = plots.axes("JiGen, adapted to each target", "weight of the entropy loss")
    for number, name in enumerate(trials.targets):
        accuracies = [tables.score(row[name]).accuracy / 100 for row in rows.values()]
        plot.plot(list(rows), accuracies, lw=2, label=plots.plain(name), **plots.style(number))
    plots.as_shares(plot)
    write_whole(trials.folder / "figure-4.png", plots.render(plots.finish(plot), dpi=200))
    paired = {weight: _against(rows["0"], row) for weight, row in rows.items()}
    return tables.by_domain("Figure 4: JiGen's entropy weight", paired)


def predictive(trials: Trials) -> str:
    """Every pair of a labelled source and an unseen target, with the rest as side domains."""
    every = Tree(trials.data).domains()
    if len(every) < 3:
        raise Refusal("Predictive adaptation needs three domains: a source, a side and a target.")
    baseline: Row = {}
    rows: dict[str, Row] = {"source only": baseline, "GeS": {}, "GeOS": {}}
    for source, target in itertools.product(every, trials.targets):
        if source != target:
            pair, sides = (
                f"{source} → {target}",
                tuple(d for d in every if d not in (source, target)),
            )
            training: dict[str, Any] = {"domains": (source,), "recipe": "predictive"}
            baseline[pair] = trials.marks(target, "ges", variant="deep-all", **training)
            for title, method in (("GeS", "ges"), ("GeOS", "geos")):
                rows[title][pair] = trials.marks(target, method, side_domains=sides, **training)
    paired = {title: _against(baseline, row) for title, row in rows.items()}
    return tables.by_domain("Predictive adaptation", paired)


TRAINED_PARTS: dict[str, Callable[[Trials], str]] = {
    "variants": variants,
    "adaptation": adaptation,
    "entropy": entropy,
    "predictive": predictive,
}
