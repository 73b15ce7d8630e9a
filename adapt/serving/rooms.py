"""Rooms, in which a class pools its drawings. Only a room's owner can see or use the pool."""

import secrets
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from adapt.data.picture import Picture
from adapt.errors import Refusal
from adapt.limits import Limit

ROOMS = Limit("rooms", 10, "rooms")
DRAWINGS = Limit("room_drawings", 300, "drawings in a room")
FROM_EACH = Limit("drawings_each", 20, "drawings from one visitor")
MINUTES = Limit("room_minutes", 120, "minutes")
_LETTERS = "ABCDEFGHJKMNPQRSTUVWXYZ23456789"  # none that is easily taken for another


NO_ROOM = "There is no open room with that code: check it, or ask your lecturer."


@dataclass
class Room:
    code: str  # lets anyone send a drawing
    secret: str  # of the owner's browser
    pack: str
    classes: Sequence[str]
    expires: float
    pool: dict[str, Picture] = field(default_factory=dict)  # by digest
    senders: dict[str, str] = field(default_factory=dict)  # by digest; never shown
    previewed: set[str] = field(default_factory=set)
    pruned: set[str] = field(default_factory=set)

    @property
    def minutes_left(self) -> int:
        return max(1, round((self.expires - time.monotonic()) / 60))

    def approved(self) -> list[Picture]:
        """Nothing reaches the projector that the owner has not seen and kept."""
        kept = self.previewed - self.pruned
        return [picture for digest, picture in list(self.pool.items()) if digest in kept]


class Rooms:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._rooms: dict[str, Room] = {}  # oldest first

    def open(self, pack: str, classes: Sequence[str], secret: str) -> Room:
        """A browser has one room at most."""
        with self._lock:
            if room := self.owned(secret):
                return room
            ROOMS.check(len(self._rooms) + 1, "One more room")
            code = "".join(secrets.choice(_LETTERS) for _ in range(6))
            seconds = MINUTES.value * 60
            room = Room(code, secret, pack, classes, time.monotonic() + seconds)
            self._rooms[code] = room
        expiry = threading.Timer(seconds, self.close, [code])
        expiry.daemon = True
        expiry.start()
        return room

    def close(self, code: str) -> None:
        with self._lock:
            if room := self._rooms.pop(code, None):
                room.pool.clear()

    def owned(self, secret: str | None) -> Room | None:
        given = str(secret or "").encode()
        rooms = list(self._rooms.values())
        return next((r for r in rooms if secrets.compare_digest(r.secret.encode(), given)), None)

    def is_lecturer(self, secret: str | None) -> bool:
        """The owner of the oldest room, so that a student gains nothing by opening another."""
        room = self.owned(secret)
        return room is not None and room is next(iter(list(self._rooms.values())), None)

    def find(self, code: str) -> Room | None:
        return self._rooms.get("".join(code.split()).upper())

    def send(self, code: str, sender: str, picture: Picture, label: str | None) -> int:
        """Returns how many this visitor has sent. Sending one twice is the same as once."""
        with self._lock:
            if (room := self.find(code)) is None:
                raise Refusal(NO_ROOM)
            if label not in room.classes:
                raise Refusal("Choose what you have drawn first.")
            sent = list(room.senders.values()).count(sender) + 1
            if earlier := room.pool.get(picture.digest):
                if (room.senders[picture.digest], earlier.label) == (sender, label):
                    return sent - 1
                raise Refusal("That drawing has been sent already: clear the pad and draw another.")
            FROM_EACH.check(sent, "One more drawing")
            DRAWINGS.check(len(room.pool) + 1, "One more drawing")
            file = f"{label}/{len(room.pool) + 1:03}.png"
            room.pool[picture.digest] = replace(picture, file=file, label=label)
            room.senders[picture.digest] = sender
        return sent
