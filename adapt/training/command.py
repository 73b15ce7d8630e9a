"""`python -m adapt train ...`"""

# PyTorch takes seconds to import, and a refusal should not wait.
__lazy_modules__ = ["adapt.backend", "adapt.training.workshop"]

import argparse
import sys
from pathlib import Path

from adapt import flags
from adapt.backend import choose
from adapt.errors import Refusal
from adapt.models.pack import Pack, open_pack
from adapt.settings import Settings
from adapt.terminal import listed_skips, printable
from adapt.training import blueprint
from adapt.training.corpus import read_corpus
from adapt.training.options import Options
from adapt.training.workshop import Workshop


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", help="DATA/<domain>/<class>/<picture>, pacs or office-home")
    parser.add_argument("--out", type=Path, required=True, help="A new folder for the pack.")
    flags.add_fields(parser, Options)
    flags.add_settings(parser, ("device", "precision"))
    parser.set_defaults(command=_train)


def train(data: str, out: Path, options: Options, machine: Settings) -> Pack:
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise Refusal(f"{out} already exists, and nothing is overwritten: choose another --out.")
    if start := open_pack(options.start_from) if options.start_from else None:
        domains = blueprint.domains_to_continue(start.manifest, options)
        corpus = read_corpus(data, options, domains, start.classes, start.side)
    else:
        corpus = read_corpus(data, options)
    notes = [*corpus.notes, *listed_skips(corpus.skipped)] + [
        f"{domain} has nothing to train on for: {', '.join(missing)}"
        for domain in corpus.labelled
        if (missing := corpus.missing_classes(domain))
    ]
    for note in notes:
        print(printable(note), file=sys.stderr)

    chosen = choose(machine.device, machine.precision)
    return Workshop(corpus, options, start, out, chosen).make_pack()


def _train(given: argparse.Namespace) -> None:
    machine = flags.settings_of(given, ("device", "precision"))
    options = flags.fields_of(given, Options)
    pack = train(given.data, given.out, options, machine)
    lines = [
        f"{entry.file}: not validated, since no class had a picture to spare"
        if entry.validation_accuracy is None
        else f"{entry.file}: {entry.validation_accuracy:.1%} right on its validation pictures"
        for kind in filter(options.trains, ("sources", "ges"))
        for entry in pack.checkpoints(kind).values()
    ]
    lines.append(f"The pack is ready. Try it: python -m adapt serve --pack {given.out}")
    print("\n".join(map(printable, lines)))
