"""Controls, derived from the settings. Their bounds are checked on the server, by `Settings`."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from html import escape
from typing import Any

import gradio as gr
from gradio.components import Component

from adapt import flags
from adapt.errors import Refusal
from adapt.links import Link
from adapt.methods import METHODS
from adapt.settings import Settings, schema
from adapt.ui import inputs, markup
from adapt.ui.lab import Lab

_LABELS = {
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
    def components(self) -> set[Component]:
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
        self.by_name["method"] = menu = gr.Dropdown(
            [(METHODS[name].title, name) for name in names],
            value=default,
            label="Method",
            info=METHODS[default].summary,
            filterable=False,
        )
        menu.change(lambda name: gr.update(info=METHODS[name].summary), menu, menu, **EVENT)

    def settings(self, values: Mapping[Component, Any], **more: Any) -> Settings:
        """An emptied box means the default."""
        given = {name: values[control] for name, control in self.by_name.items()}
        return self.lab.settings({k: v for k, v in given.items() if v not in (None, "")} | more)

    def restored(self, settings: Settings) -> dict[Component, Any]:
        values = {name: getattr(settings, name) for name in self.by_name}
        return {
            self.by_name[name]: list(value) if isinstance(value, tuple) else value
            for name, value in values.items()
            if value is not None
        }


def _control(name: str, field: Mapping[str, Any]) -> Component:
    label = _LABELS.get(name, markup.spoken(name).capitalize())
    common = {"value": field["default"], "label": label, "info": field["description"]}
    if "enum" in field:
        return gr.Radio(field["enum"], **common)
    if field["type"] == "boolean":
        return gr.Checkbox(**common)
    if field["default"] is None:  # Gradio's number box shows an empty value as 0
        return gr.Textbox(**common, placeholder="default", max_lines=1)
    return gr.Number(**common, step=1 if field["type"] == "integer" else 0.05)


class LinkMaker:
    def __init__(self, controls: set[Any], make: Callable[[Any, gr.Request], Link]) -> None:
        def link(values: dict[Component, Any], request: gr.Request) -> str:
            try:
                made = make(values, request)
            except Refusal as refusal:
                return markup.refusal(refusal)
            machine = {name: getattr(Settings(), name) for name in flags.MACHINE}
            query = escape(replace(made, settings=replace(made.settings, **machine)).query())
            held = (
                "these settings and this sample" if made.data else "these settings, not your upload"
            )
            text = f"Copy this link's address. It holds {held}."
            return (
                f'{markup.note(text)}<a class="link" href="?{query}" target="_blank">?{query}</a>'
            )

        gr.Button("Make a link", size="md").click(link, controls, inputs.view(), **EVENT)
