"""`python -m adapt bench ...`"""

import argparse
from collections.abc import Callable, Collection
from pathlib import Path

from adapt import flags, methods
from adapt.data.target import TargetSet
from adapt.errors import Refusal
from adapt.experiments import ablation, accuracy, domains, streams
from adapt.experiments.cells import Cells
from adapt.models.pack import open_pack

_SETTINGS = ("pack", "batch_size", "iterations", "seed", "rate", "momentum", "optimiser")


def add_commands(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(required=True, metavar="BENCHMARK")

    def scored(
        name: str, text: str, command: Callable[[argparse.Namespace], None], methods: str
    ) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=text, description=text)
        sub.add_argument(
            "data", nargs="?", default=domains.HUB_PACS, help="DATA/<domain>/<class>/, or pacs."
        )
        sub.add_argument("--domains", type=_names, help="Only these targets.")
        sub.add_argument("--methods", type=_names, default=methods, help=f"Default: {methods}.")
        sub.add_argument(
            "--out", type=Path, default="bench-results", help="Finished runs, to resume from."
        )
        flags.add_settings(sub, (*_SETTINGS, *flags.MACHINE))
        sub.set_defaults(command=command)
        return sub

    sub = scored("accuracy", "leave one domain out", _accuracy, "average,tepla,tepla-plus")
    flags.add_settings(sub, ["limit"])
    sub.add_argument("--seeds", type=int, default=1, help="How many, counting up from --seed.")
    sub.add_argument("--tuning", action="store_true", help="Use only each domain's tuning fifth.")

    sub = scored("streams", "awkward folders, which must do no harm", _streams, "tepla-plus")
    sub.add_argument("--kinds", type=_names, default=streams.KINDS, help=", ".join(streams.KINDS))

    scored("short", "shuffled streams of 64 and 512 pictures", _short, "tent,tepla-plus")

    sub = commands.add_parser("speed", help="the product against plain PyTorch")
    sub.add_argument("path", nargs="?", default="sample:doodle", help="The pictures to time on.")
    sub.add_argument("--works", type=_names, help="Some of tepla, tepla-resnet50 and geos.")
    sub.add_argument("--steps", type=int, help="Timed steps for each contender.")
    flags.add_settings(sub, ("batch_size", "iterations", *flags.MACHINE))
    sub.set_defaults(command=_speed)


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _check(names: Collection[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise Refusal(f"'{name}' is not one of {', '.join(known)}.")


def _prepare(options: argparse.Namespace) -> tuple[Cells, dict[str, TargetSet]]:
    ablation.register_variants()
    _check(options.methods, methods.METHODS)
    settings = flags.settings_of(options)
    pack = open_pack(settings.pack)
    sets = domains.read_domains(options.data, pack, options.domains)
    return Cells(options.out, pack, settings), sets


def _accuracy(options: argparse.Namespace) -> None:
    cells, sets = _prepare(options)
    seeds = range(cells.settings.seed, cells.settings.seed + max(1, options.seeds))
    print(accuracy.table(cells, sets, options.methods, seeds, options.tuning))


def _streams(options: argparse.Namespace) -> None:
    _check(options.kinds, streams.KINDS)
    cells, sets = _prepare(options)
    unseen = {name: domains.held_out(target) for name, target in sets.items()}
    samples = domains.sample_domains(cells.pack)
    for method in options.methods:
        print(streams.table(cells, unseen, samples, method, options.kinds), end="\n\n")


def _short(options: argparse.Namespace) -> None:
    print(streams.short_table(*_prepare(options), options.methods, (64, 512)))


def _speed(options: argparse.Namespace) -> None:
    from adapt.experiments import speed  # torchvision is slow to import

    works = options.works or list(speed.WORKS)
    _check(works, speed.WORKS)
    print(speed.table(options.path, flags.settings_of(options), works, options.steps))
