"""`/run`, the one public endpoint."""

import asyncio
from collections.abc import Callable
from html import escape
from typing import Any

import gradio as gr
from gradio.context import LocalContext

from adapt.errors import Refusal
from adapt.serving.scheduler import Priority
from adapt.serving.service import Service
from adapt.serving.uploads import Reading
from adapt.settings import json_fields

_LOOK_EVERY = 0.03  # seconds


def add_endpoint(service: Service) -> None:
    async def run(file: str | None, settings: str, request: gr.Request) -> dict[str, Any]:
        """Adapts to an image or a zip. `settings` is a JSON object of the command line's."""
        try:
            return await _answer(service, file, settings, request)
        except Refusal as refusal:
            raise gr.Error(escape(str(refusal), quote=False), print_exception=False) from None

    given = [gr.File(visible=False), gr.Textbox("{}", visible=False)]
    gr.Button(visible=False).click(run, given, gr.JSON(visible=False), api_name="run")


async def _answer(
    service: Service, file: str | None, written: str, request: gr.Request
) -> dict[str, Any]:
    settings = service.settings(json_fields(written or ""))
    if file is None:
        raise Refusal("Send a file: an image or a zip.")
    reading = Reading.of(
        service.uploaded(file), pack := service.models(settings.pack), settings.domain
    )
    try:
        await _until(reading.future.done, request)
    finally:
        reading.cancel()
    target = reading.future.result()
    priority = Priority.SINGLE_PICTURE if len(target.pictures) == 1 else Priority.STREAM
    stream = await asyncio.to_thread(service.runs.open, target, settings, pack, priority)
    try:
        service.runs.advance([stream])
        await _until(lambda: not stream.is_busy, request)
        if stream.refusal:
            raise stream.refusal
    finally:
        service.runs.stop([stream])
    return await asyncio.to_thread(lambda: stream.seen().result.model_dump(mode="json"))


async def _until(is_done: Callable[[], bool], request: gr.Request) -> None:
    while not is_done():
        if await _has_left(request):
            raise Refusal("The run was stopped because its client left.")
        await asyncio.sleep(_LOOK_EVERY)


async def _has_left(request: gr.Request) -> bool:
    """Gradio notes that a queued call's client has gone, but tells only generators."""
    blocks, event_id = LocalContext.blocks.get(None), LocalContext.event_id.get(None)
    if blocks is None or event_id is None:  # a direct call, whose own connection is still open
        return await request.is_disconnected()
    event = blocks._queue.event_ids_to_events.get(event_id)
    return event is None or not event.alive or event.closed
