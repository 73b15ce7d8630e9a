"""The class as a domain: students send drawings to a room, and its owner adapts to them."""

from functools import partial

import gradio as gr

from adapt.methods import METHODS
from adapt.serving.rooms import Room
from adapt.serving.service import Service
from adapt.serving.sessions.room import RoomSession, offered_methods
from adapt.ui import diagram, inputs, markup, room_view, status_view, stream_view
from adapt.ui.controls import Controls, choices
from adapt.ui.wire import Drawing, Screen

_INVITATION = markup.note(
    "Teaching? Open a room and show its QR code. Students send drawings from their phones, you "
    "look through them, and the models adapt to your class as a domain of its own.",
    "placeholder",
)
_GONE = markup.note("The room is closed, and its drawings are deleted.", "saved")


class ClassTab(Controls):
    def __init__(self, service: Service) -> None:
        super().__init__(service, "class")
        side = partial(gr.Column, scale=1, min_width=300, elem_classes="side")
        with gr.Row():
            with side(elem_id="room-student") as self.student:
                self._add_pad()
            with gr.Column(scale=3, min_width=320, elem_id="room-lecturer") as self.lecturer:
                with gr.Column(elem_classes="side", elem_id="room-closed") as self.closed:
                    self.notice = inputs.view(elem_id="room-notice")
                    inputs.view(_INVITATION)
                    self.add_button("Open a room", "open_room", True, elem_id="room-open")
                    inputs.view(room_view.example(service))
                with gr.Row(visible=False, elem_id="room") as self.open:
                    with side():
                        self._add_owners_controls()
                    with gr.Column(scale=3, min_width=320):
                        self.diagram, self.status, self.runs = (
                            inputs.view(elem_id=f"room-{name}")
                            for name in ("diagram", "status", "view")
                        )

    def _add_pad(self) -> None:
        self.fields["code"] = gr.Textbox(
            "",
            label="Room code",
            info="On your lecturer's screen.",
            max_lines=1,
            max_length=20,
            elem_id="room-code",
        )
        self.fields["label"] = gr.Radio(
            label="What will you draw?",
            info="Only the room's owner gets it, and may show it to the class.",
            elem_id="room-label",
        )
        inputs.drawing_pad(self.tab, send="Send to the class")
        self.sent = inputs.view(elem_id="room-sent")

    def _add_owners_controls(self) -> None:
        self.door, self.count = inputs.view(elem_id="room-door"), inputs.view(elem_id="room-count")
        with gr.Row(elem_classes="buttons"):
            self.add_button("Preview", "preview", elem_id="room-preview")
            self.add_button("Adapt", "adapt", True, elem_id="room-adapt")
            self.add_button("Close", "ask_to_close", elem_id="room-close")
        self.question = inputs.view(elem_id="room-question")
        self.add_method(offered_methods())

    def draw(self, session: RoomSession, screen: Screen) -> Drawing:
        room, joined = session.owned, session.joined
        classes = joined.classes if joined else self.service.pack(self.service.default_pack).classes
        return {
            **self.draw_method(METHODS[session.form.method]),
            **(self._draw_room(session, room, screen) if room else {self.runs: ""}),
            self.fields["label"]: {"choices": choices(classes)},
            self.student: {"visible": room is None},
            self.lecturer: {"visible": not session.form.is_student},
            self.closed: {"visible": room is None},
            self.open: {"visible": room is not None},
            self.notice: _GONE if session.has_lost_room else "",
            self.sent: room_view.receipt(session),
        }

    def _draw_room(self, session: RoomSession, room: Room, screen: Screen) -> Drawing:
        address = room_view.address(screen.address, self.service.host)
        if session.is_previewing:
            key = (room.code, len(room.previewed), *sorted(room.pruned))
            view = screen.cached(self.tab, key, lambda: room_view.pool(room))
        else:
            details = partial(stream_view.details, tab=self.tab)
            view = status_view.runs(session.shown, screen, self.tab, details)
        return {
            self.door: screen.cached(
                "door", (room.code, address), lambda: room_view.door(room, address)
            ),
            self.count: room_view.count(room),
            self.question: room_view.question(room) if session.is_asked_to_close else "",
            self.diagram: diagram.diagram(session.form.method),
            self.status: markup.refusal(session.refusal)
            + status_view.staleness(session, "Adapt")
            + status_view.status(self.service, session.shown),
            self.runs: view or ("" if session.shown else room_view.WAITING),
        }
