"""A trained pack's model card."""

import re
import shlex
from collections.abc import Iterable
from dataclasses import asdict

from adapt.models.family import Family
from adapt.models.manifest import Manifest
from adapt.training.corpus import Corpus
from adapt.training.options import Options
from adapt.training.recipes import recipe_for

_PATHS = {"start_from": "START", "hold_out": "LIST"}


def command(options: Options) -> str:
    """Without the paths, which are nobody else's business."""
    words, usual = ["python", "-m", "adapt", "train", "DATA", "--out", "PACK"], asdict(Options())
    for name, value in asdict(options).items():
        if value != usual[name]:
            words.append(f"--{name.replace('_', '-')}")
            if value is not True:
                text = ",".join(value) if isinstance(value, tuple) else str(value)
                words.append(_PATHS.get(name, text))
    return shlex.join(words)


def _listed(names: Iterable[str]) -> str:
    """Names as text, not as Markdown or HTML."""
    return re.sub(r"[^\w ,.-]", lambda found: f"&#{ord(found[0])};", ", ".join(names))


def _validation_notes(options: Options) -> Iterable[str]:
    usual = "Each domain's validation folder, or else a tenth of it, was"
    held = "The pictures in LIST were" if options.hold_out else usual
    yield f"{held} held out for validation. The figures above are those of the stored files."
    if recipe_for(
        Family.ONE_PICTURE if options.trains(Family.ONE_PICTURE) else Family.STREAM, options
    ).averages:
        yield "Each checkpoint is the mean of the second half of its training."
    else:
        yield "Each checkpoint is the best of the second half of its training on those pictures,"
        yield "so the figures flatter a little."
    if options.adapt_to and options.variant != "jigen":
        yield "GeS was chosen by the puzzles of a held-out tenth of the unlabelled target."
    if options.start_from:
        yield "The models began as those of another pack, whose recipe is in `pack.json`. If that"
        yield "was trained with another split, they have met their validation pictures before."


def model_card(manifest: Manifest, corpus: Corpus, options: Options) -> str:
    rows = []
    for family, entries in manifest.by_family.items():
        network = "source" if family == Family.STREAM else manifest.variant
        for entry in entries.values():
            if not options.trains(family):
                rows.append(f"| `{entry.file}` | {network} | {_listed(entry.domains)} | copied | |")
                continue
            splits = [corpus.labelled[domain] for domain in entry.domains]
            trained, held = (
                sum(len(getattr(split, side)) for split in splits)
                for side in ("training", "validation")
            )
            unlabelled = f"; without labels: {_listed(entry.unlabelled)}" * bool(entry.unlabelled)
            score = f"{entry.validation_accuracy:.1%} of {held:,}" if held else "not measured"
            rows.append(
                f"| `{entry.file}` | {network} | {_listed(entry.domains)}{unlabelled} "
                f"| {trained:,} | {score} |"
            )
    gaps = [
        f"- {_listed([domain])} had nothing to train on for: {_listed(missing)}."
        for domain in corpus.labelled
        if (missing := corpus.missing_classes(domain))
    ]
    lines = [
        "---",
        f"base_model: {manifest.backbone.repository}",
        "pipeline_tag: image-classification",
        "tags: [shift-lab]",
        "---",
        "",
        f"# {_listed([manifest.name])}",
        "",
        "A pack for Shift Lab. Whatever a picture shows, its models choose among: "
        f"{_listed(manifest.classes)}.",
        "",
        "| file | network | domains | training pictures | validation accuracy |",
        "|---|---|---|---|---|",
        *rows,
        *([""] if gaps else []),
        *gaps,
        "",
        "## Training",
        "",
        f"    {command(options)}",
        "",
        " ".join(_validation_notes(options)),
        "",
        "The licences of the training pictures may limit the use of these weights.",
    ]
    return "\n".join(lines) + "\n"
