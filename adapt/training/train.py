"""From labelled pictures to a pack."""

# PyTorch takes seconds to import, and a refusal should not wait.
__lazy_modules__ = ["adapt.backend", "adapt.training.trainer"]

import sys
from pathlib import Path

from adapt.backend import choose
from adapt.files import check_is_free
from adapt.models.pack import Pack, open_pack
from adapt.report.terminal import listed_skips, printable
from adapt.settings import Settings
from adapt.training import manifests
from adapt.training.corpus import read_corpus
from adapt.training.options import Options
from adapt.training.trainer import Trainer


def train(data: str, out: Path, options: Options, machine: Settings) -> Pack:
    check_is_free(out)
    if start := open_pack(options.start_from) if options.start_from else None:
        domains = manifests.domains_to_continue(start.manifest, options)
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
    return Trainer(corpus, options, start, out, chosen).make_pack()
