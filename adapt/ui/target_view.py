"""What was found in a target set, as HTML."""

from collections.abc import Callable
from html import escape

from adapt.data import stream
from adapt.data.picture import Picture
from adapt.data.target import TargetSet
from adapt.ui import markup
from adapt.ui.markup import box, counted, listed, note

_PREVIEWED, _SKIPS_LISTED = 14, 200


def preview(target: TargetSet, shifted: Callable[[Picture], Picture]) -> str:
    some = stream.ordered(target.pictures, "shuffled", 0, 3)
    return box("dial-preview", (markup.thumbnail(shifted(picture), 160) for picture in some))


def describe(target: TargetSet, shifted: Callable[[Picture], Picture]) -> str:
    labelled = sum(bool(picture.label) for picture in target.pictures)
    text = f"{counted(len(target.pictures), 'picture')}, {labelled:,} with a label."
    some = stream.ordered(target.pictures, "shuffled", 0, _PREVIEWED)
    strip = box("strip", (markup.thumbnail(shifted(picture), 64) for picture in some))
    parts = [box("found", [f"<p><b>{text}</b><br>As the models see them:</p>", strip])]
    if unknown := target.unknown_labels:
        names = listed(f"“{name}” ({count})" for name, count in unknown.items())
        text = f"Not classes of this pack, so answered but left out of accuracy: {names}."
        parts.append(note(text, "warning"))
    if target.skipped:
        items = "".join(
            f"<li>{escape(skipped.file)}: {escape(skipped.reason)}</li>"
            for skipped in target.skipped[:_SKIPS_LISTED]
        )
        is_open = " open" * (len(target.skipped) <= 3)
        title = f"<summary>Skipped {counted(len(target.skipped), 'file')}</summary>"
        parts.append(f'<details class="skipped"{is_open}>{title}<ul>{items}</ul></details>')
    return "".join(parts)
