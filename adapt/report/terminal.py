"""Results as lines of text."""

from collections.abc import Sequence

from adapt.data.target import Skipped
from adapt.evaluation.result import Result, SkippedFile

_LISTED = 20  # predictions or skipped files


def printable(text: str) -> str:
    """A file's name must not reach the terminal as control codes."""
    return "".join(letter if letter.isprintable() else "?" for letter in text)


def listed_skips(skipped: Sequence[Skipped | SkippedFile]) -> list[str]:
    lines = [f"Skipped {each.file}: {each.reason}" for each in skipped[:_LISTED]]
    return lines + [f"... and {len(skipped) - _LISTED} more skipped."] * (len(skipped) > _LISTED)


def summary(result: Result) -> str:
    lines = [
        f"{p.file}: {p.prediction} ({p.confidence:.0%}); frozen: {p.frozen_prediction}"
        for p in result.predictions[:_LISTED]
    ]
    if result.images > _LISTED:
        lines.append(f"... and {result.images - _LISTED} more; --json or --out gives them all.")
    lines += listed_skips(result.skipped)
    if result.unknown_labels:
        names = ", ".join(result.unknown_labels)
        lines.append(f"Not classes of the pack, so left out of accuracy (see --labels): {names}")
    if result.left_out_sources:
        names = ", ".join(result.left_out_sources)
        lines.append(f"Left out, as the target's own domain (see --sources): {names}")
    lines += result.warnings
    lines.append(
        f"{result.method} from {', '.join(result.sources)}: "
        f"{result.images} picture{'s' * (result.images > 1)} in {result.seconds:.1f} s "
        f"on {result.device}"
    )
    if result.accuracy is not None:
        lines.append(f"Accuracy {result.accuracy:.1%}; frozen {result.frozen_accuracy:.1%}")
    return "\n".join(map(printable, filter(None, [*lines, result.partial_note])))
