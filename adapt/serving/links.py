"""A link holds a tab, a named sample and the settings, in its query. It never holds an upload."""

import json
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlencode

from adapt.errors import Refusal, check_format
from adapt.settings import Settings, items, parse, schema

FORMAT = 1
TABS = ("learn", "image", "folder", "class")
# These are written as JSON, since their names may hold commas.
_LISTS = ("sources", "labels", "joins", "classes", "model")


@dataclass(frozen=True)
class Link:
    tab: str
    data: str | None
    settings: Settings
    race: tuple[str, ...] = ()  # further methods
    lesson: str | None = None
    pick: tuple[int, ...] = ()  # for each of the lesson's controls, the number of its choice
    room: str | None = None

    def query(self) -> str:
        changed = {
            name: json.dumps(value) if name in _LISTS else value
            for name, value in self.settings.changes().items()
        }
        more = {
            "data": self.data,
            "race": ",".join(self.race),
            "lesson": self.lesson,
            "pick": ",".join(map(str, self.pick)),
            "room": self.room,
        }
        given = {name: value for name, value in more.items() if value}
        return urlencode({"v": FORMAT, "tab": self.tab, **given, **changed}, safe=":/,")


def read_link(query: str) -> Link | None:
    """None for an address that is no link. Parameters that others added are passed over."""
    fields: dict[str, object] = dict(parse_qsl(query, keep_blank_values=True))
    if "tab" not in fields:
        return None
    version = str(fields.get("v", FORMAT))
    if not _is_number(version):
        raise Refusal("This link is damaged: its format version is not a number.")
    check_format(int(version), FORMAT, "This link")
    if fields["tab"] not in TABS:
        raise Refusal(f"This link names a tab that is not one of {', '.join(TABS)}.")
    for name in _LISTS:
        if str(fields.get(name)).startswith("["):
            try:
                fields[name] = json.loads(str(fields[name]))
            except (ValueError, RecursionError):
                raise Refusal(f"This link is damaged: its {name} are cut off.") from None
    settings = parse({name: fields[name] for name in schema() if name in fields})
    data, race, lesson, pick, room = (
        str(fields.get(name, "")) for name in ("data", "race", "lesson", "pick", "room")
    )
    if not all(map(_is_number, items(pick))):
        raise Refusal("This link is damaged: its picks are not numbers.")
    picks, tab = tuple(map(int, items(pick))), str(fields["tab"])
    return Link(
        tab, data or None, settings, tuple(items(race)), lesson or None, picks, room or None
    )


def _is_number(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) < 10
