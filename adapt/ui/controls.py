"""A tab's controls, most of them derived from the settings. The server checks their bounds."""

import json
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

import gradio as gr
from gradio.components import Component

from adapt.methods import METHODS, Method
from adapt.serving.service import Service
from adapt.serving.sessions.session import Session
from adapt.settings import schema
from adapt.ui import inputs, markup
from adapt.ui.wire import IN_THE_BROWSER, Drawing, Screen

_LABELS = {
    "joins": "Late sources",
    "rate": "Learning rate",
    "momentum": "BatchNorm momentum",
    "restore": "Restore probability",
    "move_backbone": "Move the backbone's statistics",
}


class Controls:
    """What a tab is built on."""

    def __init__(self, service: Service, tab: str) -> None:
        self.service, self.tab = service, tab
        self.fields: dict[str, Any] = {}
        self.menus: dict[str, gr.Tabs] = {}
        self.buttons: dict[Any, str] = {}

    def view(self, name: str) -> gr.HTML:
        return inputs.view(elem_id=f"{self.tab}-{name}")

    def add_button(
        self, text: str, action: str, is_main: bool = False, reveals: str = "", **options: Any
    ) -> None:
        """On a phone, results lie below the controls, so a button can scroll to an element."""
        options = {"min_width": 48, "elem_id": f"{self.tab}-{action}", **options}
        button = gr.Button(text, variant="primary" if is_main else "secondary", **options)
        self.buttons[button] = action
        if reveals:
            scroll = f"document.getElementById('{reveals}').scrollIntoView({{block: 'start'}})"
            button.click(js=f"() => {{ if (innerWidth < 720) {scroll}; }}", **IN_THE_BROWSER)

    def add_menu(self, name: str, label: str, info: str, options: Sequence[Any] = ()) -> None:
        self.fields[name] = gr.Dropdown(
            options, value=None, label=label, info=info, filterable=False
        )

    def add_settings(self, *names: str) -> None:
        self.fields |= {name: _control(name, schema()[name]) for name in names}

    def add_pack(self, more: Iterable[str] = ()) -> None:
        names = [*self.service.packs, *more]
        self.add_menu("pack", "Pack", "The trained models to start from.", names)

    def add_method(self, names: Iterable[str]) -> None:
        self._methods = [METHODS[name] for name in names]
        self.add_menu("method", "Method", " ")

    def add_more_methods(self) -> None:
        more = gr.Dropdown(
            [(method.title, method.name) for method in self._methods if method.is_advanced],
            value=None,
            label="More methods",
            info="The one that you choose here joins the Method menu.",
            filterable=False,
        )
        choose = f"shiftLab.send({json.dumps(self.tab)}, 'set', 'method', name)"
        script = f"name => {{ if (name) {choose}; return [null]; }}"
        more.change(inputs=more, outputs=more, js=script, **IN_THE_BROWSER)

    def add_shift_dial(self) -> gr.Accordion:
        with gr.Accordion("Shift dial", open=False, elem_id=f"{self.tab}-dial") as self._dial:
            self.add_settings("shift", "severity")
        return self._dial

    def add_sharing(self) -> None:
        self.fields["name"] = gr.Textbox(
            "",
            label="Your name",
            info="Saved with the run, for marking.",
            max_lines=1,
            max_length=200,
        )
        self.fields["answer"] = gr.Textbox(
            "", label="Your answer", info="What you make of this run.", lines=3, max_length=20_000
        )
        save = markup.action([self.tab, "save"], once=True)
        inputs.view(f'<button class="pick wide" {save}>Save this run</button>')
        self.add_button("Make a link", "make_link", size="md")
        self._shared = self.view("shared")

    def draw_method(self, chosen: Method, rivals: Sequence[Method] = ()) -> Drawing:
        """A setting that no method at hand would read is not shown."""
        listed = [method for method in self._methods if method is chosen or not method.is_advanced]
        drawing: Drawing = {
            control: {"visible": not all(method.ignores(name) for method in (chosen, *rivals))}
            for name, control in self.fields.items()
            if name in schema()
        }
        menu = {"choices": [(m.title, m.name) for m in listed], "info": chosen.summary}
        return drawing | {self.fields["method"]: menu}

    def draw_dial(self, session: Session[Any]) -> Drawing:
        link = session.opened_with
        return {self._dial: {"open": True}} if link and link.settings.shift != "none" else {}

    def draw_sharing(self, session: Session[Any], screen: Screen) -> Drawing:
        if session.was_sharing and session.refusal:
            return {self._shared: markup.refusal(session.refusal)}
        if (link := session.link) is None:
            return {self._shared: ""}
        address = escape(f"{screen.address.partition('#')[0].partition('?')[0]}?{link.query()}")
        held = "the settings and the sample" if link.data else "the settings, but not the pictures,"
        said = "this exercise" if link.lesson else f"{held} that are shown here"
        if session.is_stale:
            said = f"{held} of the earlier run that is shown here"
        anchor = f'<a class="link" href="{address}" target="_blank">{address}</a>'
        return {self._shared: markup.note(f"This link holds {said}.") + anchor}


def choices(names: Iterable[str]) -> list[tuple[str, str]]:
    return [(markup.spoken(name), name) for name in names]


def refusal_of(session: Session[Any]) -> str:
    """One about saving or a link stands beside those buttons instead."""
    return "" if session.was_sharing else markup.refusal(session.refusal)


def label_of(name: str) -> str:
    return _LABELS.get(name, markup.spoken(name).capitalize())


def _control(name: str, field: Mapping[str, Any]) -> Component:
    common: dict[str, Any] = {
        "value": field["default"],
        "label": label_of(name),
        "info": field["description"],
    }
    if name == "severity":
        return gr.Slider(0, 1, step=0.05, buttons=[], **common)
    if field["default"] in (None, []):  # Gradio's number box shows an empty value as 0
        return gr.Textbox(**{**common, "value": ""}, placeholder="default", max_lines=1)
    if "enum" in field:
        return gr.Radio(field["enum"], **common)
    if field["type"] == "boolean":
        return gr.Checkbox(**common)
    return gr.Number(**common, step=1 if field["type"] == "integer" else 0.05)
