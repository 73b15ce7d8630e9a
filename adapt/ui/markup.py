"""Small pieces of HTML. Pictures are inlined, so no visitor's picture gets an address."""

import base64
import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from html import escape

from PIL import Image

from adapt.data import images
from adapt.data.picture import Framing, Picture


def data_uri(data: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def image_uri(image: Image.Image) -> str:
    return data_uri(images.encode(image, "JPEG", quality=88), "image/jpeg")


def thumbnail(
    picture: Picture, size: int = 96, alt: str | None = None, framing: Framing | None = None
) -> str:
    text = escape(alt or picture.file)
    (image,) = picture.framed([replace(framing, size=size) if framing else Framing(size)])
    return f'<img src="{image_uri(image)}" alt="{text}" title="{text}">'


def plot(png: bytes, alt: str, caption: str = "") -> str:
    below = f"<figcaption>{escape(caption)}</figcaption>" if caption else ""
    image = f'<img src="{data_uri(png, "image/png")}" alt="{escape(alt)}">'
    return f'<figure class="plot">{image}{below}</figure>'


def note(text: str, kind: str = "hint") -> str:
    role = ' role="alert"' if kind == "refusal" else ""
    return f'<p class="{kind}"{role}>{escape(text)}</p>'


def refusal(text: str) -> str:
    return note(text, "refusal") if text else ""


def action(*actions: Sequence[object], once: bool = False) -> str:
    """An attribute by which a click does these, each [tab, action, ...]. See wire.js."""
    return f'data-do="{escape(json.dumps(actions))}"{" data-once" * once}'


def button(text: str, *actions: Sequence[object], is_pressed: bool | None = None) -> str:
    pressed = "" if is_pressed is None else f' aria-pressed="{str(is_pressed).lower()}"'
    return f'<button class="pick" {action(*actions)}{pressed}>{escape(text)}</button>'


def progress(text: str, done: float | None = None, total: float = 1) -> str:
    value = "" if done is None else f' value="{done}" max="{total}"'
    bar = f'<progress{value} aria-label="Progress"></progress>'
    return f'<div class="run-status" role="status">{bar}<span>{escape(text)}</span></div>'


def box(kind: str, parts: Iterable[str]) -> str:
    return f'<div class="{kind}">{"".join(parts)}</div>'


def as_plain_markdown(text: str) -> str:
    """For the few places where Gradio reads text as Markdown."""
    return "".join(c if c.isalnum() or c in " .,:" else f"&#{ord(c)};" for c in text)


def spoken(name: str) -> str:
    return name.replace("_", " ")


def listed(names: Iterable[str], last: str = "and", most: int = 12) -> str:
    words = [spoken(name) for name in names]
    if len(words) > most:
        words = [*words[: most - 1], f"{len(words) - most + 1} more"]
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else "".join(words)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
