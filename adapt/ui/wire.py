"""Binds controls to sessions, and sends each page what has changed. wire.js is the other end."""

import base64
import time
import weakref
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, Any, Protocol

import gradio as gr
from gradio.blocks import Block
from pydantic import BaseModel, Field

from adapt import limits
from adapt.serving.sessions.session import Identity
from adapt.serving.visitors import Visitor, Visitors
from adapt.ui import inputs, markup

type Drawing = dict[Block, Any]  # for each component its value, or a dict of its properties

# No event of the page reaches the server through Gradio's queue.
IN_THE_BROWSER: dict[str, Any] = {
    "fn": None,
    "api_visibility": "private",
    "show_progress": "hidden",
    "trigger_mode": "multiple",
}
_REST = 2.0  # seconds between an idle page's calls
_HOLD = 0.25  # seconds for which a busy page's call waits for the end of the work
_HOLD_FOR_EACH = 0.05  # busy page: answering a whole class takes the cores that its run needs
_Secret = Annotated[str, Field(min_length=12, max_length=100)]


class _Message(BaseModel):
    page: _Secret
    browser: _Secret
    actions: list[tuple[int, str, str, list[Any]]] = []
    replies: int = 0  # the number of the last one that arrived
    address: str = ""
    is_known: bool = False
    forms: dict[str, Any] | None = None
    has_left: bool = False


@dataclass
class Screen:
    """What one page shows."""

    address: str = ""
    replies: int = 0
    forms: object = None
    shown: dict[int, dict[str, Any]] = field(default_factory=dict)
    redraw_at: float = 0
    _drawn: dict[str, tuple[Hashable, str]] = field(default_factory=dict)

    def cached(self, name: str, key: Hashable, draw: Callable[[], str]) -> str:
        if name not in self._drawn or self._drawn[name][0] != key:
            self._drawn[name] = key, draw()
        return self._drawn[name][1]

    def key_of(self, name: str) -> Any:
        return self._drawn.get(name, (None,))[0]


class Tab(Protocol):
    fields: dict[str, Any]  # the controls, by their name in the session
    menus: dict[str, gr.Tabs]  # likewise
    buttons: dict[Any, str]  # and the action of each

    def draw(self, session: Any, screen: Screen) -> Drawing: ...


class Wire:
    def __init__(
        self, visitors: Visitors, menu: gr.Tabs, notice: gr.HTML, tabs: Mapping[str, Tab]
    ) -> None:
        self.visitors, self._menu, self._tabs = visitors, menu, tabs
        self._screens: weakref.WeakKeyDictionary[Visitor, Screen] = weakref.WeakKeyDictionary()
        self._notice = notice
        setters, menus = {}, {menu.elem_id: _menu(menu, lambda page: [page, "show"])}
        for name, tab in tabs.items():
            for key, control in tab.fields.items():
                setters[str(control._id)] = [name, "set", key]
                report = f"value => {{ shiftLab.report({control._id}, value); }}"
                # Where one types, Gradio's `input` comes before the value has changed.
                is_typed = isinstance(control, gr.Textbox | gr.Number | gr.Slider)
                event = control.change if is_typed else control.input
                event(inputs=control, js=report, **IN_THE_BROWSER)
            for key, inner in tab.menus.items():
                menus[inner.elem_id] = _menu(inner, partial(_setting, name, key))
            for button, action in tab.buttons.items():
                button.click(js=f"() => shiftLab.send('{name}', '{action}')", **IN_THE_BROWSER)

        def exchange(data: dict[str, Any]) -> dict[str, Any]:
            return self.exchange(data)

        outputs: list[Any] = [
            block for block in _blocks() if block.elem_id or block in self._fields()
        ]
        wiring = {
            "setters": setters,
            "menus": menus,
            "values": {str(control._id): control.value for control in self._fields()},
            "outputs": [block._id for block in outputs],
            "largest": limits.UNPACKED.value * 1e9,
        }
        self.component = inputs.view(
            '<p class="connection" role="status"></p>',
            "shiftLab.connect(element, props, trigger);",
            server_functions=[exchange],
            wiring=wiring,
        )
        wiring["id"] = self.component._id
        self.component.select(outputs=outputs, js="() => shiftLab.takePatch()", **IN_THE_BROWSER)

    def _fields(self) -> list[Any]:
        return [control for tab in self._tabs.values() for control in tab.fields.values()]

    def exchange(self, data: dict[str, Any]) -> dict[str, Any]:
        message = _Message.model_validate(data)
        is_forgotten = message.page not in self.visitors.by_page
        if is_forgotten and (message.has_left or (message.is_known and not message.forms)):
            return {"needs_forms": True}
        query = message.address.partition("#")[0].partition("?")[2]
        visitor = self.visitors.admit(Identity(message.page, message.browser), query, message.forms)
        with visitor.lock:
            if message.has_left:
                visitor.leave()
                return {}
            screen = self._screens.setdefault(visitor, Screen())
            if message.replies != screen.replies:  # the page is new, or has missed a reply
                screen.shown, screen.forms = {}, None
            screen.address, visitor.identity.browser = message.address, message.browser
            visitor.refresh()
            files = [self._do(visitor, screen, *action) for action in message.actions]
            self._wait(visitor)
            is_busy, forms = visitor.is_busy, visitor.forms()
            screen.replies += 1
            reply = {
                "number": screen.replies,
                "patch": self._patch(visitor, screen),
                "forms": None if forms == screen.forms else forms,
                "files": [(f.name, base64.b64encode(f.data).decode()) for f in files if f],
                "rest": 0 if is_busy else _REST,
            }
            screen.forms = forms
        return reply

    def _do(
        self, visitor: Visitor, screen: Screen, number: int, tab: str, action: str, given: list[Any]
    ) -> Any:
        if action == "set" and (control := self._tabs[tab].fields.get(given[0])) is not None:
            screen.shown.get(control._id, {}).pop("value", None)  # it is told the outcome
        return visitor.do(number, tab, action, *given)

    def _wait(self, visitor: Visitor) -> None:
        if visitor.is_busy:
            crowd = sum(other.is_watching for other in list(self.visitors.by_page.values()))
            deadline = time.monotonic() + _HOLD + _HOLD_FOR_EACH * crowd
            while visitor.is_busy and time.monotonic() < deadline:
                time.sleep(0.03)
                visitor.refresh()
        visitor.is_watching = visitor.is_busy
        visitor.refresh()

    def _patch(self, visitor: Visitor, screen: Screen) -> dict[str, dict[str, Any]]:
        drawn: dict[Block, dict[str, Any]] = {
            self._menu: {"selected": visitor.tab},
            self._notice: {"value": markup.refusal(visitor.notice)},
        }
        for name, tab in self._tabs.items():
            session = visitor.sessions[name]
            drawn |= {control: {"value": session.value(key)} for key, control in tab.fields.items()}
            drawn |= {menu: {"selected": session.value(key)} for key, menu in tab.menus.items()}
            for block, look in tab.draw(session, screen).items():
                properties = look if isinstance(look, dict) else {"value": look}
                drawn[block] = drawn.get(block, {}) | properties
        patch = {}
        for block, properties in drawn.items():
            before = screen.shown.get(block._id, {})
            if changed := {
                k: v for k, v in properties.items() if k not in before or before[k] != v
            }:
                patch[str(block._id)] = changed
            screen.shown[block._id] = properties
        return patch


def _blocks() -> list[Block]:
    """Of the page that is being built. Those that a tab draws have an `elem_id`."""
    page = gr.context.Context.root_block
    assert page is not None
    return list(page.blocks.values())


def _menu(menu: gr.Tabs, action: Callable[[Any], list[str]]) -> dict[str, Any]:
    pages = [page for page in menu.children if isinstance(page, gr.Tab)]
    return {"id": menu._id, "actions": {page.label: action(page.id) for page in pages}}


def _setting(tab: str, name: str, value: str) -> list[str]:
    return [tab, "set", name, value]
