"""What was found in a folder session's pictures, as HTML."""

from html import escape

from adapt.data import stream
from adapt.models.family import Family
from adapt.serving.sessions.folder import FolderSession
from adapt.serving.sessions.pictures import Pictures
from adapt.ui import markup, status_view
from adapt.ui.markup import box, counted, listed, note

_PREVIEWED = 14
_OTHER_CLASSES = (
    "The models can only answer with their own classes: {classes}. If a folder is one of those "
    "under another name, map it below. For other classes, train a pack on labelled pictures with "
    "“python -m adapt train DATA --out my-pack --quick”, and start the page with “--pack my-pack”."
)


def state(pictures: Pictures) -> str:
    if (reading := pictures.reading) is None:
        return "" if pictures.target else note(pictures.problem, "warning")
    if not reading.total:
        return status_view.downloading() or markup.progress("Reading the pictures…")
    text = f"Reading the pictures: {reading.done:,} of {reading.total:,}."
    return markup.progress(text, reading.done, reading.total)


def _thumbnails(session: FolderSession, count: int, size: int) -> list[str]:
    target = session.pictures.target
    some = stream.ordered(target.pictures, "shuffled", 0, count) if target else []
    framing = session.pack.framings(Family.STREAM)[0]
    return [markup.thumbnail(session.shifted(picture), size, framing=framing) for picture in some]


def preview(session: FolderSession) -> str:
    return box("dial-preview", _thumbnails(session, 3, 160))


def describe(session: FolderSession) -> str:
    if session.pictures.target is None:
        return ""
    target = session.pictures.target.relabelled(session.labels, session.pack.classes)
    labelled = sum(bool(picture.label) for picture in target.pictures)
    text = f"{counted(len(target.pictures), 'picture')}, {labelled:,} with a label."
    strip = box("strip", _thumbnails(session, _PREVIEWED, 64))
    parts = [box("found", [f"<p><b>{text}</b><br>As the models see them:</p>", strip])]
    if target.skipped:
        first, more = target.skipped[0], len(target.skipped) - 1
        rest = f", and {more:,} more: the table at the foot lists them" * bool(more)
        parts.append(note(f"Skipped {first.file}: {first.reason.rstrip('.')}{rest}."))
    if unknown := target.unknown_labels:
        names = listed(f"“{name}” ({count})" for name, count in unknown.items())
        text = f"Not classes of this pack, so answered but left out of accuracy: {names}. "
        parts.append(
            note(text + _OTHER_CLASSES.format(classes=listed(session.pack.classes)), "warning")
        )
    for name, known in session.labels.items():
        undo = markup.button("Undo", ["folder", "unmap_label", name])
        parts.append(
            box("pills mapped", [escape(f"“{name}” counts as {markup.spoken(known)}."), undo])
        )
    return "".join(parts)
