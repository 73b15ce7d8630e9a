"""Command-line flags, derived from the settings."""

import argparse
from collections.abc import Collection

from adapt.settings import Settings, parse, schema

MACHINE = ("device", "precision", "cuda_graphs")


def add_settings(parser: argparse.ArgumentParser, names: Collection[str] | None = None) -> None:
    for name, field in schema().items():
        if names is not None and name not in names:
            continue
        flag, text = f"--{name.replace('_', '-')}", field["description"]
        if field["type"] == "boolean":
            parser.add_argument(flag, action="store_true", default=None, help=text)
            continue
        default = "" if field["default"] in (None, []) else f" Default: {field['default']}."
        value = "|".join(field.get("enum", ["N" if field["type"] == "integer" else name.upper()]))
        parser.add_argument(flag, metavar=value, help=text + default)


def settings_of(options: argparse.Namespace, names: Collection[str] | None = None) -> Settings:
    given = {name: getattr(options, name, None) for name in names or schema()}
    return parse({name: value for name, value in given.items() if value is not None})
