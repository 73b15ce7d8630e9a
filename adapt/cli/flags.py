"""Command-line flags, derived from the settings and from training's options."""

import argparse
from collections.abc import Collection
from typing import Any

from adapt.settings import Settings, parse_as, schema

_REPEATED = ("model",)


def add_fields(
    parser: argparse.ArgumentParser, kind: type, names: Collection[str] | None = None
) -> None:
    for name, field in schema(kind).items():
        if names is not None and name not in names:
            continue
        flag, text = f"--{name.replace('_', '-')}", field["description"]
        if field["type"] == "boolean":
            parser.add_argument(flag, action="store_true", default=None, help=text)
            continue
        default = "" if field["default"] in (None, []) else f" Default: {field['default']}."
        value = "|".join(field.get("enum", ["N" if field["type"] == "integer" else name.upper()]))
        action = "append" if name in _REPEATED else "store"
        parser.add_argument(flag, action=action, metavar=value, help=text + default)


def fields_of[T](
    given: argparse.Namespace, kind: type[T], names: Collection[str] | None = None
) -> T:
    return parse_as(kind, given_fields(given, kind, names))


def given_fields(
    given: argparse.Namespace, kind: type, names: Collection[str] | None = None
) -> dict[str, Any]:
    values = {name: getattr(given, name, None) for name in names or schema(kind)}
    return {name: value for name, value in values.items() if value is not None}


def add_settings(parser: argparse.ArgumentParser, names: Collection[str] | None = None) -> None:
    add_fields(parser, Settings, names)


def settings_of(given: argparse.Namespace, names: Collection[str] | None = None) -> Settings:
    return fields_of(given, Settings, names)
