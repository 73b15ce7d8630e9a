"""Command-line flags, derived from the settings and from training's options."""

import argparse
from collections.abc import Collection
from dataclasses import fields

from adapt.settings import Settings, parse_as, schema

MACHINE = ("device", "precision", "cuda_graphs")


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
        parser.add_argument(flag, metavar=value, help=text + default)


def fields_of[T](
    given: argparse.Namespace, kind: type[T], names: Collection[str] | None = None
) -> T:
    wanted = names or [field.name for field in fields(kind)]  # type: ignore[arg-type]
    values = {name: getattr(given, name, None) for name in wanted}
    return parse_as(kind, {name: value for name, value in values.items() if value is not None})


def add_settings(parser: argparse.ArgumentParser, names: Collection[str] | None = None) -> None:
    add_fields(parser, Settings, names)


def settings_of(given: argparse.Namespace, names: Collection[str] | None = None) -> Settings:
    return fields_of(given, Settings, names)
