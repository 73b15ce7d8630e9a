"""`python -m adapt train ...` and `python -m adapt export ...`"""

# PyTorch takes seconds to import, and a refusal should not wait.
__lazy_modules__ = ["adapt.training.export"]

import argparse
from pathlib import Path

from adapt import api
from adapt.cli import flags
from adapt.files import check_is_free
from adapt.models.family import Family
from adapt.report.terminal import printable
from adapt.settings import Settings
from adapt.training.export import MOST_PICTURES, export
from adapt.training.options import Options
from adapt.training.train import train

_EXPORT_SETTINGS = (
    *("pack", "model", "domain", "labels", "shift", "severity", "seed", "limit", "batch_size"),
    *("device", "precision"),
)


def add_train_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", help="DATA/<domain>/<class>/<picture>, pacs or office-home")
    parser.add_argument("--out", type=Path, required=True, help="A new folder for the pack.")
    flags.add_fields(parser, Options)
    flags.add_settings(parser, ("device", "precision"))
    parser.set_defaults(command=_train)


def add_export_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("state", help="a file that run --save wrote")
    parser.add_argument(
        "--pictures", required=True, help="Some like those that the models will see."
    )
    parser.add_argument("--out", type=Path, required=True, help="A new folder for the models.")
    flags.add_settings(parser, _EXPORT_SETTINGS)
    parser.set_defaults(command=_export)


def _export(given: argparse.Namespace) -> None:
    check_is_free(given.out)
    settings = {"limit": MOST_PICTURES} | flags.given_fields(given, Settings, _EXPORT_SETTINGS)
    print(export(api.start(given.pictures, resume=given.state, **settings), given.out))
    print(printable(f"The models are in {given.out}, and its README.md shows how to load them."))


def _train(given: argparse.Namespace) -> None:
    machine = flags.settings_of(given, ("device", "precision"))
    options = flags.fields_of(given, Options)
    pack = train(given.data, given.out, options, machine)
    lines = [
        f"{entry.file}: not validated, since no class had a picture to spare"
        if entry.validation_accuracy is None
        else f"{entry.file}: {entry.validation_accuracy:.1%} right on its validation pictures"
        for family in filter(options.trains, Family)
        for entry in pack.checkpoints(family).values()
    ]
    lines.append(f"The pack is ready. Try it: python -m adapt serve --pack {given.out}")
    print("\n".join(map(printable, lines)))
