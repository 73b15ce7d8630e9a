"""The feature map, as SVG. Each new point glides from where the frozen models put it."""

from html import escape

from adapt.evaluation.result import Place, Result
from adapt.report import plots
from adapt.ui.markup import spoken

_MOST, _NAMED = 512, 16  # points, and classes
_SCALE, _EDGE = 105, 1.45


def _at(place: Place) -> tuple[float, float]:
    """The few that lie beyond the frame are drawn on its edge."""
    shrink = max(1, abs(place[0]) / _EDGE, abs(place[1]) / _EDGE)
    return round(_SCALE * place[0] / shrink, 1), round(-_SCALE * place[1] / shrink, 1)


def feature_map(result: Result, title: str = "Feature map") -> str:
    if result.map is None:
        return ""
    colours = {name: plots.style(number)["color"] for number, name in enumerate(result.classes)}
    points: dict[int, str] = {}
    for index in range(max(0, result.images - _MOST), result.images):
        found = result.predictions[index]
        (x0, y0), (x, y) = _at(result.map.frozen[index]), _at(result.map.adapted[index])
        name = escape(spoken(found.label or found.prediction))
        # A point keeps its element as the stream grows, so that only new ones move.
        points[index % _MOST] = (
            f'<circle r="4.5" fill="{colours[found.label or found.prediction]}" '
            f'style="--from:translate({x0}px,{y0}px);--to:translate({x}px,{y}px)">'
            f"<title>{name}</title></circle>"
        )
    marks = []
    for name, place in zip(result.classes, result.map.prototypes, strict=True):
        x, y = _at(place)
        marks.append(f'<path d="M{x} {y - 9}l9 9-9 9-9-9z" fill="{colours[name]}"/>')
        if len(result.classes) <= _NAMED:
            label = escape(spoken(name)[:16])
            marks.append(f'<text x="{x * 1.3:.0f}" y="{y * 1.24 + 5:.0f}">{label}</text>')
    colouring = "its label" if result.accuracy is not None else "its answer"
    return (
        '<figure class="plot map"><svg viewBox="-264 -190 528 352" role="img" '
        'aria-label="Map of the features of the pictures, among the class prototypes">'
        f'<text class="title" x="-254" y="-168">{escape(title)}</text>'
        f"<g>{''.join(points[slot] for slot in sorted(points))}</g>{''.join(marks)}</svg>"
        f"<figcaption>A dot is a picture, coloured by {colouring}; ◆ is a class's prototype. "
        'The axes are fixed. <label><input type="checkbox"> Move the dots back to where the frozen '
        "models put them</label></figcaption></figure>"
    )
