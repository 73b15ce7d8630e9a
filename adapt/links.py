"""A link holds a tab, a named sample and the settings, in its query. It never holds an upload."""

import json
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlencode

from adapt.errors import Refusal
from adapt.settings import Settings, parse, schema
from adapt.validation import check_format

FORMAT = 1
TABS = ("learn", "image", "folder")
_LISTS = ("sources", "labels")  # written as JSON, since their names may hold commas


@dataclass(frozen=True)
class Link:
    tab: str
    data: str | None
    settings: Settings

    def query(self) -> str:
        changed = {
            name: json.dumps(value) if name in _LISTS else value
            for name, value in self.settings.changes().items()
        }
        data = {"data": self.data} if self.data else {}
        return urlencode({"v": FORMAT, "tab": self.tab, **data, **changed}, safe=":/")


def read_link(query: str) -> Link | None:
    """None for an address that is no link. Parameters that others added are passed over."""
    fields: dict[str, object] = dict(parse_qsl(query, keep_blank_values=True))
    if "tab" not in fields:
        return None
    version = str(fields.get("v", FORMAT))
    if not (version.isascii() and version.isdigit() and len(version) < 10):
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
    return Link(str(fields["tab"]), str(fields.get("data", "")) or None, settings)
