"""`python -m adapt bench ...`"""

import argparse
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path

from adapt import methods
from adapt.cli import flags
from adapt.data.target import TargetSet, read_target
from adapt.data.tree import Tree
from adapt.errors import Refusal
from adapt.experiments import (
    ablation,
    accuracy,
    calibration,
    domains,
    geos_paper,
    models,
    streams,
    tepla_paper,
)
from adapt.experiments.run_cache import RunCache
from adapt.models.pack import open_pack
from adapt.models.timm_models import open_models
from adapt.settings import MACHINE, items, parse_as
from adapt.training.options import Options

_SETTINGS = ("pack", "batch_size", "iterations", "seed", "rate", "momentum", "optimiser")
_SCHEDULE = ("backbone", "epochs", "size", "batch_size", "limit")
_GEOS_PARTS = ("steps", *geos_paper.TRAINED_PARTS)


def add_commands(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(required=True, metavar="BENCHMARK")

    def scored(
        name: str, text: str, command: Callable[[argparse.Namespace], None], methods: str = ""
    ) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=text, description=text)
        sub.add_argument(
            "data", nargs="?", default="pacs", help="DATA/<domain>/<class>/, pacs or office-home."
        )
        sub.add_argument("--domains", type=items, help="Only these targets.")
        if methods:
            sub.add_argument("--methods", type=items, default=methods, help=f"Default: {methods}.")
        sub.add_argument(
            "--out", type=Path, default="bench-results", help="Finished runs, to resume from."
        )
        flags.add_settings(sub, (*_SETTINGS, *MACHINE))
        sub.set_defaults(command=command, methods=items(methods), preset=None)
        return sub

    plain = scored("accuracy", "leave one domain out", _accuracy, "average,tepla,tepla-plus")
    plain.add_argument("--tuning", action="store_true", help="Use only each domain's tuning fifth.")
    tepla = scored("tepla", "the TEPLA paper's tables and figures", _tepla)
    geos = scored("geos", "the GeOS paper's tables and figure", _geos)
    for sub in (plain, tepla, geos):
        flags.add_settings(sub, ["limit"])
        sub.add_argument("--seeds", type=int, default=1, help="How many, counting up from --seed.")
    for sub in (plain, tepla):
        sub.add_argument("--preset", choices=accuracy.PRESETS, help="TEPLA's rate and momentum.")
    for sub, parts, default in (
        (tepla, tepla_paper.PARTS, "methods"),
        (geos, _GEOS_PARTS, "steps"),
    ):
        text = f"Some of {', '.join(parts)}. Default: {default}."
        sub.add_argument("--parts", type=items, default=default, help=text)
    geos.add_argument(
        "--train-recipe", default="paper", help="As train's --recipe. Default: paper."
    )
    for name in (name.replace("_", "-") for name in _SCHEDULE):
        geos.add_argument(f"--train-{name}", metavar="VALUE", help=f"As train's --{name}.")

    sub = scored("streams", "awkward folders, which must do no harm", _streams, "tepla-plus")
    sub.add_argument("--kinds", type=items, default=streams.KINDS, help=", ".join(streams.KINDS))

    sub = scored("calibration", "confidence beside accuracy", _calibration, "tepla-plus,geos-plus")
    flags.add_settings(sub, ("limit", "shift", "severity"))

    scored("short", "shuffled streams of 64 and 512 pictures", _short, "tent,tepla-plus")

    sub = commands.add_parser("models", help="tepla-plus on stock ImageNet models, beside Tent")
    sub.add_argument("imagenet", help="ImageNet pictures, labelled by folder or WordNet id.")
    sub.add_argument("--office", help="A domain of Office-31, for the streams of few classes.")
    sub.add_argument("--cases", type=items, default=models.CASES, help=", ".join(models.CASES))
    sub.add_argument("--out", type=Path, default="bench-results", help="Runs to resume from.")
    flags.add_settings(sub, ("model", "limit", "seed", *MACHINE))
    sub.set_defaults(command=_models)

    sub = commands.add_parser("speed", help="the product against plain PyTorch")
    sub.add_argument("path", nargs="?", default="sample:doodle", help="The pictures to time on.")
    sub.add_argument("--works", type=items, help="Some of tepla, tepla-resnet50 and geos.")
    sub.add_argument("--steps", type=int, help="Timed steps for each contender.")
    flags.add_settings(sub, ("batch_size", "iterations", *MACHINE))
    sub.set_defaults(command=_speed)

    sub = commands.add_parser("class", help="a whole class on one server, on loopback")
    sub.add_argument("--visitors", type=int, default=30, help="From 2 to 60. Default: 30.")
    sub.add_argument("--rounds", type=int, default=2, help="From 1 to 10. Default: 2.")
    sub.add_argument("--lesson", help="The lesson that all start at once. Default: the first.")
    sub.add_argument("--folder", type=int, default=1000, help="Its pictures: 128 to 2,000.")
    sub.set_defaults(command=_class)


def _check(names: Collection[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise Refusal(f"'{name}' is not one of {', '.join(known)}.")


def _prepare(options: argparse.Namespace) -> tuple[RunCache, dict[str, TargetSet]]:
    ablation.register_variants()
    _check(options.methods, methods.METHODS)
    settings = flags.settings_of(options)
    pack = open_pack(settings.pack)
    sets = domains.read_domains(options.data, pack, options.domains)
    return RunCache(options.out, pack, settings), sets


def _seeds(options: argparse.Namespace) -> range:
    first = flags.settings_of(options).seed
    return range(first, first + max(1, options.seeds))


def _protocol(options: argparse.Namespace) -> accuracy.Protocol:
    return accuracy.Protocol(*_prepare(options), _seeds(options), options.preset)


def _accuracy(options: argparse.Namespace) -> None:
    print(accuracy.table(_protocol(options), options.methods, options.tuning))


def _tepla(options: argparse.Namespace) -> None:
    _check(options.parts, tepla_paper.PARTS)
    protocol = _protocol(options)
    for part in options.parts:
        print(tepla_paper.PARTS[part](protocol), end="\n\n", flush=True)


def _geos(options: argparse.Namespace) -> None:
    _check(options.parts, _GEOS_PARTS)
    given = {name: getattr(options, f"train_{name}") for name in ("recipe", *_SCHEDULE)}
    schedule = parse_as(Options, {"networks": "ges"} | {k: v for k, v in given.items() if v})
    targets, settings = Tree(options.data).domains(options.domains), flags.settings_of(options)
    trials = geos_paper.Trials(
        options.data, targets, options.out, schedule, settings, _seeds(options)
    )
    for part in options.parts:
        trained = geos_paper.TRAINED_PARTS.get(part)
        table = trained(trials) if trained else geos_paper.steps(_protocol(options))
        print(table, end="\n\n", flush=True)


def _streams(options: argparse.Namespace) -> None:
    _check(options.kinds, streams.KINDS)
    cache, sets = _prepare(options)
    unseen = {name: domains.held_out(target) for name, target in sets.items()}
    samples = domains.sample_domains(cache.pack)
    for method in options.methods:
        print(streams.table(cache, unseen, samples, method, options.kinds), end="\n\n")


def _calibration(options: argparse.Namespace) -> None:
    cache, sets = _prepare(options)
    unseen = {name: domains.held_out(target) for name, target in sets.items()}
    print(calibration.table(cache, unseen, options.methods))


def _short(options: argparse.Namespace) -> None:
    print(streams.short_table(*_prepare(options), options.methods, (64, 512)))


def _models(options: argparse.Namespace) -> None:
    _check(options.cases, models.CASES)
    settings, rows = flags.settings_of(options), []
    for location in settings.model or models.MODELS:
        stock = open_models([location])
        imagenet, office = (
            read_target(path, stock.classes, side=stock.side) if path else None
            for path in (options.imagenet, options.office)
        )
        assert imagenet is not None
        cache = RunCache(options.out, stock, replace(settings, model=(location,)))
        rows += models.rows(cache, domains.labelled(imagenet), office, options.cases)
    print(models.table(rows))


def _speed(options: argparse.Namespace) -> None:
    from adapt.experiments import speed  # torchvision is slow to import

    works = options.works or list(speed.WORKS)
    _check(works, speed.WORKS)
    print(speed.table(options.path, flags.settings_of(options), works, options.steps))


def _class(options: argparse.Namespace) -> None:
    from adapt.experiments import load

    print(load.table(options.visitors, options.rounds, options.lesson, options.folder))
