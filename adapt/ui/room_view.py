"""A room as HTML: the way in, and the pool."""

import ipaddress
import socket
from html import escape
from urllib.parse import urlsplit

import psutil
import segno

from adapt.data import catalogue
from adapt.serving.links import Link
from adapt.serving.rooms import Room
from adapt.serving.service import Service
from adapt.serving.sessions.room import RoomSession
from adapt.settings import Settings
from adapt.ui import markup
from adapt.ui.markup import box, counted, note, spoken

WAITING = note(
    "No drawing is shown until you press Preview, so you can turn the projector away first. "
    "Then click any drawing to leave it out, and press Adapt.",
    "placeholder",
)
_LOCAL = ("localhost", "127.0.0.1", "::1", "0.0.0.0")


def address(page: str, listening_on: str) -> str | None:
    """Where a phone finds this server, or None if it cannot."""
    seen = urlsplit(page)
    if seen.hostname and seen.hostname not in _LOCAL:
        return f"{seen.scheme}://{seen.netloc}{seen.path or '/'}"
    if listening_on != "0.0.0.0":
        return None
    own = [
        ipaddress.IPv4Address(found.address)
        for name, addresses in psutil.net_if_addrs().items()
        for found in addresses
        if found.family == socket.AF_INET and not name.startswith(("docker", "br-", "virbr"))
    ]
    reachable = [ip for ip in own if not (ip.is_loopback or ip.is_link_local)]
    return f"http://{reachable[0]}:{seen.port or 80}/" if reachable else None


def door(room: Room, server: str | None) -> str:
    link = f"{server or ''}?{Link('class', None, Settings(), room=room.code).query()}"
    code = f'<a class="room-code" href="{escape(link)}" target="_blank">{room.code}</a>'
    if server is None:
        text = (
            "Only this computer can reach the page, so there is no QR code. "
            "To let phones in, start it with --host 0.0.0.0."
        )
        return box("door", [code, note(text, "warning")])
    image = segno.make(link, error="m").svg_data_uri(light="white", omitsize=True)
    way = note(f"Scan this, or open {server} and give the code in the tab Class.")
    return box("door", [f'<img src="{image}" alt="QR code of the link to this room">', code, way])


def count(room: Room) -> str:
    new = len(room.pool) - len(room.previewed)
    text = f"{counted(len(room.pool), 'drawing')}{f', {new} not previewed' * bool(new)}."
    return f'<p role="status"><b>{text}</b> The room closes in {room.minutes_left} min.</p>'


def question(room: Room) -> str:
    text = f"Closing deletes the room and its {counted(len(room.pool), 'drawing')}."
    answers = {"Keep it open": "keep_open", "Delete and close": "close_room"}
    buttons = (markup.button(words, ["class", action]) for words, action in answers.items())
    return note(text, "warning") + box("pills", buttons)


def receipt(session: RoomSession) -> str:
    """What a student is told."""
    if session.was_turned_out:
        text = "The room has closed, and its drawings are deleted. For another, type its code."
        return note(text, "refusal")
    if session.refusal or not session.sent:
        return markup.refusal(session.refusal)
    label, count = session.sent
    return note(
        f"Sent your {spoken(label)}: {count} so far. Clear the pad to draw another.", "saved"
    )


def pool(room: Room) -> str:
    shown = [(digest, p) for digest, p in list(room.pool.items()) if digest in room.previewed]
    if not shown:
        return note("No drawing has come yet.", "placeholder")
    cards = (
        f'<button class="card" '
        f"{markup.action(['class', 'prune', digest, digest not in room.pruned], once=True)} "
        f'aria-pressed="{str(digest in room.pruned).lower()}">'
        f"{markup.thumbnail(p, 96, f'Leave out this drawing of a {p.label}')}"
        f"{escape(spoken(p.label or ''))}</button>"
        for digest, p in sorted(shown, key=lambda pair: pair[1].file)
    )
    title = f"{len(room.approved())} of {len(shown)} kept. Click a drawing to leave it out."
    return f"<h3>{title}</h3>{box('cards pool', cards)}"


def example(service: Service) -> str:
    doodles = catalogue.named_target(
        "sample:doodle", service.pack(Settings().pack).classes
    ).pictures
    cards = (
        box("card", [markup.thumbnail(p, 96, f"A doodle of a {p.label}")]) for p in doodles[::9]
    )
    return f"<h3>A class's pool looks much like these doodles</h3>{box('cards', cards)}"
