"""The class: a student who sends drawings to a room, or the owner who adapts to them."""

import math
from collections.abc import Hashable

from adapt import methods
from adapt.data.target import TargetSet
from adapt.errors import Refusal
from adapt.serving.links import Link
from adapt.serving.rooms import NO_ROOM, Room
from adapt.serving.service import Service
from adapt.serving.sessions.drawings import read_drawing
from adapt.serving.sessions.session import Form, Identity, Text
from adapt.serving.sessions.shown import StreamSession
from adapt.settings import Settings

_BATCH = 16


def offered_methods() -> list[str]:
    return [n for n, m in methods.METHODS.items() if m.is_stream and not m.is_advanced]


class RoomForm(Form):
    code: Text = ""
    label: Text | None = None
    is_student: bool = False  # came by the room's link, and needs only the pad
    joined: Text = ""  # the code of the last room that this page was in
    method: Text = "tepla-plus"


class RoomSession(StreamSession[RoomForm]):
    ACTIONS = (
        *StreamSession.ACTIONS,
        *("send", "open_room", "preview", "prune", "adapt"),
        *("ask_to_close", "keep_open", "close_room"),
    )

    def __init__(self, service: Service, identity: Identity) -> None:
        super().__init__(service, identity, RoomForm())
        self.is_previewing = self.is_asked_to_close = False
        self.sent: tuple[str, int] | None = None  # the last label, and how many so far
        self.has_lost_room = False
        self._owned: str | None = None

    @property
    def owned(self) -> Room | None:
        return None if self.form.is_student else self.service.rooms.owned(self.identity.browser)

    @property
    def joined(self) -> Room | None:
        return self.service.rooms.find(self.form.code)

    @property
    def was_turned_out(self) -> bool:
        """The room that this student was in has closed."""
        return bool(self.form.joined) and self.form.joined == self.form.code and not self.joined

    def inputs(self) -> Hashable:
        room = self._own_room()
        return room.code, tuple(picture.digest for picture in room.approved()), self.form.method

    def send(self, drawing: str) -> None:
        self.sent = None
        label, picture = self.form.label, read_drawing(drawing)
        count = self.service.rooms.send(self.form.code, self.identity.page, picture, label)
        self.sent = str(label), count

    def open_room(self) -> None:
        name = self.service.default_pack
        self.service.rooms.open(name, self.service.pack(name).classes, self.identity.browser)

    def preview(self) -> None:
        room = self._own_room()
        self._show(None)
        room.previewed |= {*room.pool}
        self.is_previewing = True

    def prune(self, digest: str, is_left_out: bool) -> None:
        room = self._own_room()
        room.pruned = (room.pruned - {digest}) | (
            {digest} & room.previewed if is_left_out else set()
        )

    def adapt(self) -> None:
        room = self._own_room()
        if not room.approved():
            raise Refusal(
                "Press Preview first: only drawings that you have seen and kept are used."
            )
        settings = self.settings(pack=room.pack, method=self.form.method, batch_size=_BATCH)
        run = TargetSet(tuple(room.approved())), settings, self.service.pack(room.pack)
        self._play(lambda: self.service.runs.open_all([run], self.priority), math.inf)
        self.is_previewing = False

    def ask_to_close(self) -> None:
        """Only another button confirms, so that no double-click can."""
        self._own_room()
        self.is_asked_to_close = True

    def keep_open(self) -> None:
        self.is_asked_to_close = False

    def close_room(self) -> None:
        if self.is_asked_to_close and self.owned:
            self.service.rooms.close(self.owned.code)

    def open_link(self, link: Link) -> None:
        if link.room:
            if self.service.rooms.find(link.room) is None:
                raise Refusal(NO_ROOM)
            self.change(code=link.room, is_student=True)

    def _own_room(self) -> Room:
        if (room := self.owned) is None:
            raise Refusal("You have no open room: open one first.")
        return room

    def _check(self) -> None:
        if self.form.method not in offered_methods():
            raise Refusal(f"{self.form.method} is not offered here: choose another method.")

    def _link_to_form(self) -> Link:
        return Link("class", None, Settings())

    def _refresh(self) -> None:
        if self.joined and self.form.joined != self.form.code:
            self.change(joined=self.form.code)
        if (code := self.owned.code if self.owned else None) != self._owned:
            self._show(None)  # and with it the last copy of the drawings
            self.has_lost_room, self._owned = code is None, code
            self.is_previewing = self.is_asked_to_close = False
        super()._refresh()
