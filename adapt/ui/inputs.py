"""Our own components. Pickers hand the server a file untouched, for the one reader to decode."""

from pathlib import Path
from typing import Any

import gradio as gr

from adapt import limits


def script(*names: str) -> str:
    return "\n".join((Path(__file__).parent / f"{name}.js").read_text("utf-8") for name in names)


def view(markup: str = "", js_on_load: str | None = None, **options: Any) -> gr.HTML:
    # Keep the default template: Gradio runs whatever a Handlebars one yields as a JS template.
    return gr.HTML(markup, js_on_load=js_on_load, apply_default_css=False, **options)


def folder_picker() -> None:
    view(
        """<div class="drop" id="folder-drop">
          <label class="pick">Choose a folder<input type="file" webkitdirectory></label>
          <label class="pick">Files or a zip<input type="file" multiple></label>
          <p class="status" role="status">or drop them here. Sub-folder names are labels.</p>
        </div>""",
        script("file_picker", "folder_picker"),
        tab="folder",
        action="upload",
        most=limits.PICTURES.value,
    )


def picture_picker() -> None:
    view(
        """<div class="drop" id="picture-upload">
          <video hidden muted playsinline aria-label="The camera's view"></video>
          <label class="pick">Choose a picture<input type="file"></label>
          <button type="button" class="pick paste">Paste</button>
          <button type="button" class="pick camera">Use the camera</button>
          <p class="status" role="status">or drop one here.</p>
        </div>""",
        script("file_picker", "picture_picker"),
        tab="image",
        action="upload",
    )


def run_picker() -> None:
    view(
        """<div id="open-run"><label class="pick wide">Open a saved run<input type="file"></label>
          <p class="status" role="status"></p></div>""",
        script("file_picker") + "whenChosen(([file]) => sendFile(file));",
        tab="folder",
        action="open_run",
    )


def drawing_pad(tab: str, send: str = "") -> None:
    """With `send`, a button of that name sends the drawing; else each stroke does."""
    button = f'<button type="button" class="pick send">{send}</button>' if send else ""
    view(
        f"""<div class="pad" id="{tab}-pad">
          <canvas width="336" height="336" role="img" aria-label="Drawing pad"></canvas>
          <button type="button" class="pick">Clear the pad</button> {button}
        </div>""",
        script("drawing_pad"),
        tab=tab,
    )
