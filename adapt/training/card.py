"""A trained pack's model card."""

import re
import shlex
from collections.abc import Iterable
from dataclasses import asdict

from adapt.models.manifest import Manifest
from adapt.training.corpus import Corpus
from adapt.training.options import Options


def command(options: Options) -> str:
    """Without the paths, which are nobody else's business."""
    words, usual = ["python", "-m", "adapt", "train", "DATA", "--out", "PACK"], asdict(Options())
    for name, value in asdict(options).items():
        if value != usual[name]:
            words.append(f"--{name.replace('_', '-')}")
            if value is not True:
                words.append(",".join(value) if isinstance(value, tuple) else str(value))
    return shlex.join(words)


def _listed(names: Iterable[str]) -> str:
    """Names as text, not as Markdown or HTML."""
    return re.sub(r"[^\w ,.-]", lambda found: f"&#{ord(found[0])};", ", ".join(names))


def model_card(manifest: Manifest, corpus: Corpus, options: Options) -> str:
    rows = []
    for network, entries in (("source", manifest.sources), (manifest.variant, manifest.ges)):
        for entry in entries.values():
            splits = [corpus.labelled[domain] for domain in entry.domains]
            trained, held = (
                sum(len(getattr(split, side)) for split in splits)
                for side in ("training", "validation")
            )
            unlabelled = f"; without labels: {_listed(entry.unlabelled)}" * bool(entry.unlabelled)
            rows.append(
                f"| `{entry.file}` | {network} | {_listed(entry.domains)}{unlabelled} "
                f"| {trained:,} | {entry.validation_accuracy:.1%} of {held:,} |"
            )
    gaps = [
        f"- {_listed([domain])} had nothing to train on for: {_listed(missing)}."
        for domain in corpus.labelled
        if (missing := corpus.missing_classes(domain))
    ]
    chosen_by = "its accuracy on the validation pictures"
    if options.adapt_to and options.variant != "jigen":
        chosen_by += " (for GeS, by the puzzles of a held-out tenth of the unlabelled target)"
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
        "A tenth of each domain was held out for validation. Each checkpoint is the best of the "
        f"second half of its training, by {chosen_by}. The figures above are those of the stored "
        "files; they chose the checkpoints, so they flatter a little.",
        "",
        "The licences of the training pictures may limit the use of these weights.",
    ]
    return "\n".join(lines) + "\n"
