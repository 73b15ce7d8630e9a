"""What methods need of a source. Each check ends the sentence that refuses one."""

from adapt.models.source import Source


def batch_norm(source: Source) -> str | None:
    lack = "has no BatchNorm statistics to replace: choose tent or tepla-plus"
    return None if source.batch_norms else lack


def scales_and_shifts(source: Source) -> str | None:
    lack = "has no normalisation layer with a scale or shift to learn: choose lame or t3a"
    return None if source.scales_and_shifts() else lack


def linear_head(source: Source) -> str | None:
    lack = "does not make its logits from its features by one linear layer: choose lame"
    is_measured = source.classes > 0  # a wrapped module is not, before its first batch
    return lack if is_measured and source.head is None else None
