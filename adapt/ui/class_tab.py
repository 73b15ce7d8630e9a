"""The class as a domain: students send drawings to a room, and its owner adapts to them."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import gradio as gr

from adapt.data.entries import is_container
from adapt.data.target import TargetSet, read_target
from adapt.errors import Refusal
from adapt.links import Link
from adapt.methods import METHODS
from adapt.serving.lab import Lab
from adapt.serving.rooms import Room
from adapt.serving.visitor import Visitor
from adapt.ui import diagram, inputs, markup, room_view, stream_view
from adapt.ui.controls import EVENT, Controls, Values
from adapt.ui.watching import watch

TAB = "class"
_BATCH = 16
_CONFIRM_SECONDS = 20
_METHODS = [name for name, m in METHODS.items() if m.kind == "sources" and not m.is_advanced]
_INVITATION = markup.note(
    "Teaching? Open a room and show its QR code. Students send drawings from their phones, you "
    "look through them, and the models adapt to your class as a domain of its own.",
    "placeholder",
)


class ClassTab:
    def __init__(self, lab: Lab, secret: gr.BrowserState) -> None:
        self.lab, self.controls, self.secret = lab, Controls(lab), secret
        with gr.Row():
            with gr.Column(scale=1, min_width=300, elem_classes="side") as self.student:
                self.code = gr.Textbox(
                    label="Room code",
                    info="On your lecturer's screen.",
                    max_lines=1,
                    max_length=20,
                    elem_id="room-code",
                )
                self.label = gr.Radio(
                    _choices(lab.pack(lab.default_pack).classes),
                    label="What will you draw?",
                    info="Only the room's owner gets it, and may show it to the class.",
                    elem_id="room-label",
                )
                pad = inputs.drawing_pad(send="Send to the class", elem_id="room-pad")
                self.sent = inputs.view(elem_id="room-sent")
            with gr.Column(scale=3, min_width=320) as self.lecturer:
                with gr.Column(elem_classes="side") as self.closed:
                    inputs.view(_INVITATION)
                    opener = gr.Button("Open a room", variant="primary", elem_id="room-open")
                    inputs.view(room_view.example(lab))
                with gr.Row(visible=False) as self.open:
                    with gr.Column(scale=1, min_width=300, elem_classes="side"):
                        self.door = inputs.view(elem_id="room-door")
                        self.count = inputs.view(elem_id="room-count")
                        with gr.Row(elem_classes="buttons"):
                            preview = gr.Button("Preview", min_width=60, elem_id="room-preview")
                            adapt = gr.Button(
                                "Adapt", variant="primary", min_width=60, elem_id="room-adapt"
                            )
                            close = gr.Button("Close", min_width=60, elem_id="room-close")
                        self.controls.add_method(_METHODS, "tepla-plus")
                    with gr.Column(scale=3, min_width=320):
                        parts = inputs.view(diagram.diagram("tepla-plus"))
                        self.status = inputs.view(elem_id="room-status")
                        self.view = inputs.choices(elem_id="room-view")
                self.notice = inputs.view(elem_id="room-notice")
        self.timer = gr.Timer(2, active=False)
        self.outputs = [self.secret, self.student, self.lecturer, self.closed, self.open, self.door]
        self.outputs += [self.count, self.status, self.view, self.notice, self.timer]
        self.outputs += [self.code, self.label, self.sent]

        drawn = [pad, self.code, self.label]
        pad.upload(self._send, drawn, self.sent, trigger_mode="multiple", **EVENT)
        method = self.controls["method"]
        method.change(lambda name: diagram.diagram(name), method, parts, **EVENT)
        opener.click(self._open, secret, self.outputs, **EVENT)
        self.timer.tick(self._as_owner(self._count), secret, self.outputs, **EVENT)
        preview.click(self._as_owner(self._preview), secret, self.outputs, **EVENT)
        close.click(self._as_owner(self._close), secret, self.outputs, **EVENT)
        self.view.select(self._prune, secret, self.view, trigger_mode="multiple", **EVENT)
        shown = [self.status, self.view]
        adapt.click(
            self._adapt,
            self.controls.components | {secret},
            shown,
            trigger_mode="multiple",
            **EVENT,
        )

    def restored(self, link: Link) -> Values:
        """A student who has scanned the code needs only the pad."""
        if link.room is None:
            return {}
        classes = self.lab.rooms.classes(link.room)
        return {
            self.code: link.room,
            self.label: gr.update(choices=_choices(classes)),
            self.lecturer: gr.update(visible=False),
        }

    def resume(self, secret: str, request: gr.Request) -> Values:
        """The owner's room outlives a reload of the page."""
        room = self.lab.rooms.owned(secret)
        if room is None or "room" in dict(request.query_params):
            return {self.notice: gr.skip()}
        return self._enter(room, request)

    def _open(self, secret: str, request: gr.Request) -> Values:
        name = self.lab.default_pack
        try:
            room = self._room(secret, request)
            return self._enter(
                room or self.lab.rooms.open(name, self.lab.pack(name).classes), request
            )
        except Refusal as refusal:
            return {self.notice: markup.refusal(refusal)}

    def _enter(self, room: Room, request: gr.Request) -> Values:
        self.lab.visitor(request.session_hash).room_secret = room.secret
        address = room_view.address(dict(request.headers), self.lab.host)
        return self._switched(is_open=True) | {
            self.secret: room.secret,
            self.door: room_view.door(room, address),
            self.count: room_view.count(room),
            self.view: room_view.WAITING,
        }

    def _switched(self, is_open: bool) -> Values:
        return {
            self.student: gr.update(visible=not is_open),
            self.closed: gr.update(visible=not is_open),
            self.open: gr.update(visible=is_open),
            self.timer: gr.Timer(active=is_open),
            self.status: "",
            self.view: "",
            self.notice: "",
        }

    def _room(self, secret: str, request: gr.Request) -> Room | None:
        """By the browser's secret, which outlasts a dropped connection."""
        self.lab.visitor(request.session_hash).room_secret = secret
        return self.lab.rooms.owned(secret)

    def _as_owner(self, act: Callable[[Visitor, Room], Values]) -> Callable[..., Values]:
        def handle(secret: str, request: gr.Request) -> Values:
            visitor = self.lab.visitor(request.session_hash)
            if room := self._room(secret, request):
                return act(visitor, room)
            self.lab.clear(visitor, TAB)
            gone = markup.note("The room has expired, and its drawings are deleted.", "warning")
            return self._switched(is_open=False) | {self.notice: gone}

        return handle

    def _count(self, visitor: Visitor, room: Room) -> Values:
        return {self.count: room_view.count(room)}

    def _preview(self, visitor: Visitor, room: Room) -> Values:
        self.lab.clear(visitor, TAB)
        room.previewed |= {*room.pool}
        return {self.status: "", self.view: room_view.pool(room)}

    def _close(self, visitor: Visitor, room: Room) -> Values:
        asked, visitor.asked_to_close = visitor.asked_to_close, visitor.last_seen
        if room.pool and visitor.last_seen - asked > _CONFIRM_SECONDS:
            text = "Closing deletes the drawings. Press Close again if you mean it."
            return {self.status: markup.note(text, "warning")}
        self.lab.rooms.close(room.code)
        self.lab.clear(visitor, TAB)
        gone = markup.note("The room is closed, and its drawings are deleted.", "saved")
        return self._switched(is_open=False) | {self.secret: "", self.notice: gone}

    def _prune(self, secret: str, request: gr.Request, event: gr.EventData) -> Any:
        room = self._room(secret, request)
        if room is None:
            return gr.skip()
        room.pruned ^= {str(event.choice)} & room.previewed
        return room_view.pool(room)

    def _adapt(self, values: Values, request: gr.Request) -> Iterator[tuple[str, Any]]:
        lab = self.lab
        visitor = lab.visitor(request.session_hash)
        try:
            room = self._room(values[self.secret], request)
            if room is None or not room.approved():
                raise Refusal(
                    "Press Preview first: only drawings that you have seen and kept are used."
                )
            settings = self.controls.settings(values, pack=room.pack, batch_size=_BATCH)
            pool = TargetSet(tuple(room.approved()))
            stream = lab.runs.open(pool, settings, lab.pack(room.pack), lab.priority(visitor))
        except Refusal as refusal:
            yield markup.refusal(refusal), gr.skip()
            return
        lab.runs.advance(lab.begin(visitor, TAB, [stream]))
        yield from watch(lab, visitor, TAB, stream_view.details)

    def _send(self, path: str | None, code: str, label: str | None, request: gr.Request) -> str:
        try:
            if path is None or is_container(Path(path)):
                raise Refusal("Draw something on the pad first.")
            (picture,) = read_target(path, ()).pictures
            Path(path).unlink(missing_ok=True)  # so that closing the room deletes the only copy
            sent = self.lab.rooms.send(code or "", str(request.session_hash), picture, label)
        except Refusal as refusal:
            return markup.refusal(refusal)
        text = (
            f"Sent your {markup.spoken(label or '')}: {sent} so far. Clear the pad to draw another."
        )
        return markup.note(text, "saved")


def _choices(classes: Any) -> list[tuple[str, str]]:
    return [(markup.spoken(name), name) for name in classes]
