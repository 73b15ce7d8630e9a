"""What the server remembers of each open page, and for how long."""

import logging
import threading
import time
import weakref
from collections.abc import Mapping
from typing import Any

from adapt.errors import Refusal, validating
from adapt.serving.links import TABS, read_link
from adapt.serving.service import KEEP_SECONDS, Service
from adapt.serving.sessions.folder import FolderSession
from adapt.serving.sessions.image import ImageSession
from adapt.serving.sessions.learn import LearnSession
from adapt.serving.sessions.room import RoomSession
from adapt.serving.sessions.session import File, Identity, Session

SILENCE_SECONDS = 30  # after which a page's runs wait for it
RETURN_SECONDS = 60  # for which a page that has closed may turn out to be reloading
FORGOTTEN = (
    "The server has forgotten this page's runs, because it was restarted or the page was away for "
    "long. Your choices and your text are as you left them: run again to see the results."
)


class Visitor:
    def __init__(self, service: Service, identity: Identity) -> None:
        self.identity, self.lock = identity, threading.RLock()
        self.sessions: dict[str, Session[Any]] = {
            "learn": LearnSession(service, identity),
            "image": ImageSession(service, identity),
            "folder": FolderSession(service, identity),
            "class": RoomSession(service, identity),
        }
        self.tab, self.notice = TABS[0], ""
        self.last_seen, self.has_left = time.monotonic(), False
        self.is_watching = False  # a run, at its last call
        self._last_action = 0

    @property
    def is_busy(self) -> bool:
        return any(session.is_busy for session in self.sessions.values())

    def open_link(self, query: str) -> None:
        try:
            if link := read_link(query):
                self.tab, session = link.tab, self.sessions[link.tab]
                session.open_link(link)
                session.opened_with = link
        except Refusal as refusal:
            self.notice = str(refusal)

    def forms(self) -> dict[str, Any]:
        """For the browser to keep, in case the server forgets."""
        forms = {tab: each.form.model_dump(mode="json") for tab, each in self.sessions.items()}
        return forms | {"tab": self.tab}

    def restore(self, forms: Mapping[str, Any]) -> None:
        self.tab, self.notice = forms["tab"] if forms.get("tab") in TABS else self.tab, FORGOTTEN
        for tab, session in self.sessions.items():
            try:
                with validating("this page's earlier choices"):
                    session.restore(session.form.model_validate(forms.get(tab)))
            except Refusal as refusal:
                self.notice = f"The server has changed, so a tab starts afresh. {refusal}"

    def do(self, number: int, tab: str, action: str, *arguments: Any) -> File | None:
        """Once for each number, however often a bad connection makes the browser repeat it."""
        if number <= self._last_action and action not in ("save", "download"):
            return None
        self._last_action = max(number, self._last_action)
        if action == "show":
            self.tab = tab if tab in TABS else self.tab
            return None
        if action == "run":
            self.notice = ""
        try:
            return self.sessions[tab].do(action, *arguments)
        except Exception:  # the browser would send it again for ever
            logging.exception("An action failed.")
            self.notice = "That failed on the server: try again, or tell its operator."
            return None

    def refresh(self) -> None:
        self.last_seen, self.has_left = time.monotonic(), False
        for session in self.sessions.values():
            session.hold(False)
            session.refresh()

    def leave(self) -> None:
        self.has_left = True
        self.hold()

    def hold(self) -> None:
        self.is_watching = False
        for session in self.sessions.values():
            session.hold(True)

    def close(self) -> None:
        for session in self.sessions.values():
            session.close()


class Visitors:
    def __init__(self, service: Service) -> None:
        self.service, self._lock = service, threading.Lock()
        self.by_page: dict[str, Visitor] = {}
        threading.Thread(target=_sweep_now_and_then, args=[weakref.ref(self)], daemon=True).start()

    def admit(self, identity: Identity, query: str, forms: Mapping[str, Any] | None) -> Visitor:
        """A page that brings forms has been here before."""
        with self._lock:
            if visitor := self.by_page.get(identity.page):
                return visitor
            visitor = self.by_page[identity.page] = Visitor(self.service, identity)
            visitor.lock.acquire()
        try:
            if forms:
                visitor.restore(forms)
            else:
                visitor.open_link(query)
        finally:
            visitor.lock.release()
        return visitor

    def forget(self, page: str) -> None:
        if visitor := self.by_page.pop(page, None):
            with visitor.lock:
                visitor.close()

    def sweep(self) -> None:
        for page, visitor in list(self.by_page.items()):
            with visitor.lock:
                silence = time.monotonic() - visitor.last_seen
                if silence > (RETURN_SECONDS if visitor.has_left else KEEP_SECONDS):
                    self.forget(page)
                elif silence > SILENCE_SECONDS:
                    visitor.sessions["class"].refresh()  # a closed room's drawings must go
                    visitor.hold()


def _sweep_now_and_then(reference: weakref.ref[Visitors]) -> None:
    while visitors := reference():
        visitors.sweep()
        del visitors
        time.sleep(5)
