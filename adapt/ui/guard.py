"""One check of every file that any event is given, the public endpoint's included."""

from pathlib import Path
from typing import Any

import gradio as gr
from gradio.utils import get_upload_folder
from gradio_client.utils import traverse


class GuardedBlocks(gr.Blocks):
    """Gradio accepts its whole upload folder as a file, and fetches any address given as one."""

    async def preprocess_data(
        self, block_fn: Any, inputs: list[Any], *more: Any, **options: Any
    ) -> Any:
        traverse(inputs, _check, lambda value: isinstance(value, dict) and "path" in value)
        return await super().preprocess_data(block_fn, inputs, *more, **options)


def _check(file: dict[str, Any]) -> None:
    """An upload lies at <upload folder>/<unguessable name>/<its own name>."""
    given = Path(str(file["path"]))
    is_upload = given.is_absolute() and not given.is_dir()
    if not is_upload or given.resolve().parent.parent != Path(get_upload_folder()).resolve():
        raise gr.Error("Send one uploaded file: an image or a zip.", print_exception=False)
