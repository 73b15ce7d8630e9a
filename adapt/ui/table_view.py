"""Every picture's answer and every skipped file, a page of rows at a time."""

from collections.abc import Sequence
from html import escape

from adapt.data.picture import Picture
from adapt.data.target import Skipped
from adapt.evaluation.result import Prediction, SkippedFile
from adapt.serving.sessions.folder import FolderForm, FolderSession
from adapt.serving.streams import Seen
from adapt.ui import markup, stream_view
from adapt.ui.markup import box, button, spoken
from adapt.ui.wire import Screen

_ROWS = 25
_HEADS = ("", "file", "label", "frozen", "answer", "confidence")

type Row = tuple[Picture | None, Prediction]


def of_folder(session: FolderSession, screen: Screen) -> str:
    """Of the run once it rests, and before any run of the files that were skipped."""
    shown, form, target = session.shown, session.form, session.pictures.target
    if shown and (shown.is_busy or not all(shown.counts)):
        return ""
    key = (shown.number, shown.counts) if shown else session.pictures.version

    def draw() -> str:
        if shown:
            return table(_rows(seen := shown.seen()[0]), seen.result.skipped, form)
        return table([], target.skipped, form) if target and target.skipped else ""

    return screen.cached("table", (key, form.rows, form.first_row), draw)


def _rows(seen: Seen) -> Sequence[Row]:
    """A saved run has no pictures."""
    return stream_view.pairs(seen.steps) or [(None, p) for p in seen.result.predictions]


def table(rows: Sequence[Row], skipped: Sequence[Skipped | SkippedFile], form: FolderForm) -> str:
    kinds = {
        "all": rows,
        "changed": [row for row in rows if row[1].prediction != row[1].frozen_prediction],
        "wrong": [row for row in rows if row[1].label not in (None, row[1].prediction)],
        "least sure": sorted(rows, key=lambda row: row[1].confidence),
    }
    counts = {name: len(kind) for name, kind in kinds.items() if rows} | {"skipped": len(skipped)}
    chosen = form.rows if rows else "skipped"
    total = counts[chosen]
    first = min(form.first_row, max(0, total - 1)) // _ROWS * _ROWS
    page = slice(first, first + _ROWS)
    if chosen == "skipped":
        heads: Sequence[str] = ("file", "why it was skipped")
        cells = [(escape(each.file), escape(each.reason)) for each in skipped[page]]
        lines = [_line("td", line) for line in cells]
    else:
        heads, lines = _HEADS, [_line("td", _cells(*row)) for row in kinds[chosen][page]]
    body = _line("th", heads) + "".join(lines)
    filters = (
        button(
            name.capitalize() + f" ({count:,})" * (name != "least sure"),
            ["folder", "set", "rows", name],
            is_pressed=name == chosen,
        )
        for name, count in counts.items()
    )
    return (
        f"<h3>{'Every answer' if rows else 'Skipped files'}</h3>"
        + box("pills", filters)
        + box("pills paging", _paging(first, total))
        + f'<div class="rows" tabindex="0"><table>{body}</table></div>'
    )


def _paging(first: int, total: int) -> list[str]:
    if total <= _ROWS:
        return [] if total else ["There are none."]
    last = (total - 1) // _ROWS * _ROWS
    turns = {
        "First": 0,
        "Previous": max(0, first - _ROWS),
        "Next": min(last, first + _ROWS),
        "Last": last,
    }
    buttons = [button(text, ["folder", "set", "first_row", row]) for text, row in turns.items()]
    return [*buttons, f"<span>{first + 1:,} to {min(total, first + _ROWS):,} of {total:,}</span>"]


def _cells(picture: Picture | None, found: Prediction) -> Sequence[str]:
    return (
        markup.thumbnail(picture, 48) if picture else "",
        escape(found.file),
        escape(spoken(found.label or "")),
        stream_view.verdict(found.frozen_prediction, found.label),
        stream_view.verdict(found.prediction, found.label),
        f"{found.confidence:.0%}",
    )


def _line(tag: str, cells: Sequence[str]) -> str:
    return f"<tr>{''.join(f'<{tag}>{cell}</{tag}>' for cell in cells)}</tr>"
