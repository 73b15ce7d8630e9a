"""Links and saved runs, as parts of a tab."""

from collections.abc import Callable
from dataclasses import replace
from html import escape
from typing import Any

import gradio as gr

from adapt import flags
from adapt.errors import Refusal
from adapt.links import Link
from adapt.serving.lab import Lab
from adapt.settings import Settings
from adapt.ui import inputs, markup
from adapt.ui.controls import EVENT, Values


def add_link_maker(controls: set[Any], make: Callable[[Values, gr.Request], Link]) -> None:
    def link(values: Values, request: gr.Request) -> str:
        try:
            made = make(values, request)
        except Refusal as refusal:
            return markup.refusal(refusal)
        machine = {name: getattr(Settings(), name) for name in flags.MACHINE}
        query = escape(replace(made, settings=replace(made.settings, **machine)).query())
        held = "these settings and this sample" if made.data else "these settings, not your upload"
        text = f"Copy this link's address. It holds {'this exercise' if made.lesson else held}."
        return f'{markup.note(text)}<a class="link" href="?{query}" target="_blank">?{query}</a>'

    gr.Button("Make a link", size="md").click(link, controls, inputs.view(), **EVENT)


def add_saver(lab: Lab, tab: str) -> None:
    def save(name: str, answer: str, request: gr.Request) -> str:
        result = lab.visitor(request.session_hash).results.get(tab)
        try:
            if result is None:
                raise Refusal("There is no run to save yet: let one finish first.")
            data = result.signed(name or "", answer or "").model_dump_json(indent=1).encode()
        except Refusal as refusal:
            return markup.refusal(refusal)
        return markup.download("saved-run.json", data, "Download the saved run")

    name = gr.Textbox(
        label="Your name", info="Saved with the run, for marking.", max_lines=1, max_length=200
    )
    answer = gr.Textbox(
        label="Your answer", info="What you make of this run.", lines=3, max_length=20_000
    )
    gr.Button("Save the last run", size="md").click(save, [name, answer], inputs.view(), **EVENT)
