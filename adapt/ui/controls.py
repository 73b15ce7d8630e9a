"""Controls, derived from the settings. Their bounds are checked on the server, by `Settings`."""

from collections.abc import Iterable, Mapping
from typing import Any

import gradio as gr
from gradio.components import Component

from adapt.data.picture import Picture
from adapt.methods import METHODS
from adapt.run import shifted
from adapt.serving.lab import Lab
from adapt.settings import Settings, parse, schema
from adapt.ui import inputs, markup

Values = dict[Any, Any]  # by component

_LABELS = {
    "joins": "Late sources",
    "rate": "Learning rate",
    "momentum": "BatchNorm momentum",
    "restore": "Restore probability",
    "move_backbone": "Move the backbone's statistics",
}
# No event of the page is a public endpoint, and the scheduler decides who waits.
EVENT: dict[str, Any] = {"api_visibility": "private", "show_progress": "hidden"}


class Controls:
    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        self.by_name: dict[str, Component] = {}

    def __getitem__(self, name: str) -> Any:
        return self.by_name[name]

    @property
    def components(self) -> set[Any]:
        return set(self.by_name.values())

    def add(self, *names: str) -> None:
        for name in names:
            self.by_name[name] = _control(name, schema()[name])

    def add_pack(self) -> None:
        self.by_name["pack"] = gr.Dropdown(
            list(self.lab.packs),
            value=self.lab.default_pack,
            label="Pack",
            info="The trained models to start from.",
            filterable=False,
        )

    def add_method(self, names: Iterable[str], default: str) -> None:
        self._methods = list(names)
        self.by_name["method"] = menu = inputs.Dropdown(
            self._menu(default),
            value=default,
            label="Method",
            info=METHODS[default].summary,
            filterable=False,
        )
        menu.change(lambda name: gr.update(info=METHODS[name].summary), menu, menu, **EVENT)

    def add_more_methods(self) -> None:
        more = gr.Dropdown(
            [(METHODS[name].title, name) for name in self._methods if METHODS[name].is_advanced],
            value=None,
            label="More methods",
            info="The one that you choose here joins the Method menu.",
            filterable=False,
        )

        def choose(name: str | None) -> tuple[Any, None]:
            return gr.update(choices=self._menu(name), value=name) if name else gr.skip(), None

        self.method_chosen = more.input(choose, more, [self["method"], more], **EVENT)

    def _menu(self, chosen: str) -> list[tuple[str, str]]:
        names = [name for name in self._methods if name == chosen or not METHODS[name].is_advanced]
        return [(METHODS[name].title, name) for name in names]

    def add_shift_dial(self) -> None:
        with gr.Accordion("Shift dial", open=False) as self.dial:
            self.add("shift", "severity")

    def settings(self, values: Mapping[Component, Any], **more: Any) -> Settings:
        """An emptied box means the default."""
        given = {name: values[control] for name, control in self.by_name.items()}
        settings = self.lab.settings({k: v for k, v in given.items() if v not in (None, "")} | more)
        return (
            settings if "sources" in given else METHODS[str(settings.method)].applicable(settings)
        )

    def shifted(self, picture: Picture, values: Values) -> Picture:
        """As the dial shows it, whatever else is wrong with the settings."""
        dial = {name: values[self[name]] for name in ("shift", "severity", "seed")}
        return shifted(picture, parse({k: v for k, v in dial.items() if v is not None}))

    def values(self, settings: Settings) -> Values:
        values = {name: getattr(settings, name) for name in self.by_name}
        if "joins" in values:
            values["joins"] = written_pairs(settings.joins)
        return {
            self.by_name[name]: list(value) if isinstance(value, tuple) else value
            for name, value in values.items()
            if value is not None
        }

    def restored(self, settings: Settings) -> Values:
        updates = self.values(settings) | {self.dial: gr.update(open=settings.shift != "none")}
        if method := settings.method:
            updates[self["method"]] = gr.update(choices=self._menu(method), value=method)
        return updates


def written_pairs(pairs: Iterable[tuple[str, int]]) -> str:
    return ",".join(f"{name}={value}" for name, value in pairs)


def label_of(name: str) -> str:
    return _LABELS.get(name, markup.spoken(name).capitalize())


def _control(name: str, field: Mapping[str, Any]) -> Component:
    common = {"value": field["default"], "label": label_of(name), "info": field["description"]}
    if name == "severity":
        return gr.Slider(0, 1, step=0.05, buttons=[], **common)
    if field["type"] == "array":
        return gr.Textbox(label=common["label"], info=common["info"], value="", max_lines=1)
    if "enum" in field:
        return gr.Radio(field["enum"], **common)
    if field["type"] == "boolean":
        return gr.Checkbox(**common)
    if field["default"] is None:  # Gradio's number box shows an empty value as 0
        return gr.Textbox(**common, placeholder="default", max_lines=1)
    return gr.Number(**common, step=1 if field["type"] == "integer" else 0.05)
