"""The first screen as HTML."""

from html import escape

from adapt.data import catalogue
from adapt.report import plots
from adapt.serving.streams import Seen
from adapt.serving.zero_gpu import ON_THE_CPU
from adapt.ui import markup, stream_view
from adapt.ui.markup import box, button

SENTENCE = (
    '<p class="sentence">This computer learned seven things from photos, paintings, cartoons and '
    "sketches: watch it get better at these doodles without being told a single answer.</p>"
)
_INVITATION = box(
    "invitation",
    [
        "<b>Now try your own.</b>",
        button("Draw something", ["image", "set", "way", "draw"], ["image", "show"]),
        button("Upload a picture", ["image", "set", "way", "upload"], ["image", "show"]),
        button("Upload a folder", ["folder", "show"]),
    ],
)


def doodles(classes: tuple[str, ...]) -> str:
    columns, pictures = [], catalogue.named_target("sample:doodle", classes).pictures
    for name in classes:
        some = [picture for picture in pictures if picture.label == name][:3]
        images = "".join(markup.thumbnail(p, 128, f"A doodle of a {name}") for p in some)
        columns.append(f"<div><h3>{escape(name)}</h3>{images}</div>")
    return box("doodles", columns)


def run(seen: list[Seen], has_ended: bool) -> str:
    result, steps = seen[0].result, seen[0].steps
    plot = stream_view.plotted(result, stream_view.figures(result, {"accuracy": plots.accuracy}))
    warnings = [markup.note(text, "warning") for text in result.warnings if text == ON_THE_CPU]
    if has_ended:
        fixed = [pair for pair in stream_view.pairs(steps) if pair[1].is_fixed]
        broken = markup.counted(sum(p.is_broken for p in result.predictions), "answer")
        title = f"It spoiled {broken} and fixed {len(fixed)}, such as these"
        right = [stream_view.gallery(title, fixed[:12]), _INVITATION]
    else:
        title = "Its latest answers; a crossed-out one is what it said before"
        right = [stream_view.gallery(title, stream_view.pairs(steps[-1:]))]
    left = [stream_view.headline(result), *plot, *warnings]
    return box("halves", [box("half", left), box("half", right)])
