"""Inputs that hand the server an uploaded file untouched, for the one reader to decode."""

from pathlib import Path
from typing import Any

import gradio as gr
from gradio.data_classes import FileData

_HERE = Path(__file__).parent


class Uploader(gr.HTML):
    """Our own markup and script, which call Gradio's `upload`."""

    data_model = FileData  # makes Gradio refuse any path that was not uploaded

    def __init__(self, value: Any = None, **options: Any) -> None:
        super().__init__(value, **options)

    def preprocess(self, payload: Any) -> str | None:
        return payload.path if payload else None

    def api_info(self) -> dict[str, Any]:
        return FileData.model_json_schema()


class PictureInput(gr.Image):
    """Upload, paste or webcam."""

    is_template = True

    def preprocess(self, payload: Any) -> str | None:
        return payload.path if payload else None


# A dropped connection counts as a closed tab, and the server forgets which choices it gave the
# page. These two leave the checking to their handlers, so that such a page goes on working.
class Radio(gr.Radio):
    is_template = True

    def preprocess(self, payload: Any) -> Any:
        return payload


class Dropdown(gr.Dropdown):
    is_template = True

    def preprocess(self, payload: Any) -> Any:
        return payload


def folder_picker(limits: dict[str, float]) -> Uploader:
    return Uploader(
        html_template="""
        <div class="drop" id="folder-drop">
          <label class="pick">Choose a folder<input type="file" webkitdirectory></label>
          <label class="pick">Files or a zip<input type="file" multiple></label>
          <p class="status" role="status">or drop them here. Sub-folder names are labels.</p>
        </div>""",
        js_on_load=(_HERE / "folder_picker.js").read_text("utf-8"),
        limits=limits,
        elem_id="folder-picker",
        apply_default_css=False,
    )


def drawing_pad(send: str = "", **options: Any) -> Uploader:
    """With `send`, a button of that name uploads the drawing; else each stroke does."""
    button = f'<button type="button" class="pick send">{send}</button>' if send else ""
    return Uploader(
        html_template=f"""
        <div class="pad">
          <canvas width="336" height="336" role="img" aria-label="Drawing pad"></canvas>
          <button type="button" class="pick">Clear the pad</button> {button}
        </div>""",
        js_on_load=(_HERE / "drawing_pad.js").read_text("utf-8"),
        apply_default_css=False,
        **options,
    )


def choices(markup: str = "", **options: Any) -> gr.HTML:
    """Markup whose buttons fire `select`, with their `data-choice` as the event's `choice`."""
    script = """element.addEventListener('click', event => {
        const button = event.target.closest('[data-choice]');
        if (button) trigger('select', {choice: button.dataset.choice});
    });"""
    return view(markup, js_on_load=script, **options)


def view(markup: str = "", js_on_load: str | None = None, **options: Any) -> gr.HTML:
    # Keep the default template: Gradio runs whatever a Handlebars one yields as a JS template.
    return gr.HTML(markup, js_on_load=js_on_load, apply_default_css=False, **options)
