"""What every session has: a form, the actions that change it, and a refusal to show."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar

from pydantic import BaseModel, ConfigDict, Field

from adapt.data.picture import Picture
from adapt.engine.run import shifted
from adapt.errors import Refusal, validating
from adapt.evaluation.result import Result
from adapt.serving.links import Link
from adapt.serving.scheduler import Priority
from adapt.serving.service import Service
from adapt.settings import MACHINE, Settings, parse, schema

Text = Annotated[str, Field(max_length=1000)]
Entry = bool | int | float | Text | None  # as a control gives it, right or wrong


class Form(BaseModel):
    """All that a visitor has chosen or typed in a tab. The browser keeps a copy of it."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    options: dict[str, Entry] = {}  # the settings that have no field of their own
    name: Annotated[str, Field(max_length=200)] = ""
    answer: Annotated[str, Field(max_length=20_000)] = ""


@dataclass
class Identity:
    page: str
    browser: str = ""  # a secret, which all the pages of one browser share


@dataclass(frozen=True)
class File:
    name: str
    data: bytes


class Session[F: Form]:
    ACTIONS: ClassVar[tuple[str, ...]] = ("save", "make_link")

    def __init__(self, service: Service, identity: Identity, form: F) -> None:
        self.service, self.identity, self.form = service, identity, form
        self.refusal = ""
        self.was_sharing = False  # when it was refused
        self.opened_with: Link | None = None
        self._linked: tuple[Link, str] | None = None  # and the form at that time

    def do(self, action: str, *arguments: Any) -> File | None:
        """The one way in. A refusal is kept to be shown, until the next change."""
        file = None
        try:
            if action == "set":
                self._set(*arguments)
            elif action in self.ACTIONS:
                self.refusal = ""
                file = getattr(self, action)(*arguments)
        except Refusal as refusal:
            self.refusal, self.was_sharing = str(refusal), action in Session.ACTIONS
        self.refresh()
        return file

    def restore(self, form: F) -> None:
        """From the browser's copy. Its pack or lesson may have gone with a restart."""
        usual, self.form = self.form, form
        try:
            self._check()
        except Refusal:
            self.form = type(form).model_validate(
                dict(usual) | {"name": form.name, "answer": form.answer}
            )
            raise
        finally:
            self.refresh()

    def value(self, name: str) -> Any:
        """What the control of this name shows."""
        if name in type(self.form).model_fields:
            return getattr(self.form, name)
        default = schema()[name]["default"]
        return self.form.options.get(name, "" if default in (None, []) else default)

    def change(self, **values: Any) -> None:
        own = {name: values.pop(name) for name in type(self.form).model_fields if name in values}
        if unknown := values.keys() - schema().keys():
            raise Refusal(f"There is no setting '{min(unknown)}': reload the page.")
        with validating("this choice"):
            fields = dict(self.form) | {"options": self.form.options | values} | own
            before, self.form = self.form, self.form.model_validate(fields)
        try:
            self._check()
        except Refusal:
            self.form = before
            raise

    def settings(self, **more: Any) -> Settings:
        """An emptied box means the default."""
        given = {
            name: value for name, value in self.form.options.items() if value not in (None, "")
        }
        return self.service.settings(given | more)

    @property
    def priority(self) -> Priority:
        is_lecturer = self.service.rooms.is_lecturer(self.identity.browser)
        return Priority.LECTURER if is_lecturer else Priority.STREAM

    def save(self) -> File:
        """Made when it is asked for, so that it cannot be out of date."""
        signed = self.result().signed(self.form.name, self.form.answer)
        return File("saved-run.json", signed.model_dump_json(indent=1).encode())

    def make_link(self) -> None:
        self._linked = self._link_now()

    @property
    def link(self) -> Link | None:
        """The one that was asked for, for as long as it holds."""
        if self._linked is None:
            return None
        link = self._linked[0]
        usual = {name: getattr(Settings(), name) for name in MACHINE}
        return replace(link, settings=replace(link.settings, **usual))

    def refresh(self) -> None:
        """Takes in what has happened meanwhile."""
        try:
            self._refresh()
        except Refusal as refusal:
            self.refusal, self.was_sharing = str(refusal), False
        try:
            if self._linked and self._linked != self._link_now():
                self._linked = None
        except Refusal:
            self._linked = None

    @property
    def is_stale(self) -> bool:
        """Whether the result on screen was made by other inputs than those on screen."""
        return False

    def shifted(self, picture: Picture) -> Picture:
        """As the dial shows it, whatever else is wrong with the settings."""
        for names in (("shift", "severity", "seed"), ("shift", "severity")):
            with contextlib.suppress(Refusal):
                return shifted(picture, parse({name: self.value(name) for name in names}))
        return picture

    def _link_now(self) -> tuple[Link, str]:
        return self._link(), self.form.model_dump_json(exclude={"name", "answer"})

    def _set(self, name: str, value: Any) -> None:
        if value != self.value(name):
            self.refusal = ""
            self._choose(name, value)

    def _choose(self, name: str, value: Any) -> None:
        self.change(**{name: value})

    def _take_options(self, settings: Settings, names: Sequence[str]) -> None:
        """Of a link. Those that the page shows in a text box become text."""
        values = {name: value for name, value in settings.changes().items() if name in names}
        for name in values:
            if isinstance(values[name], tuple):
                values[name] = ",".join(values[name])
            elif schema()[name]["default"] is None:
                values[name] = str(values[name])
        self.change(**values)

    # What each session says for itself:

    @property
    def is_busy(self) -> bool:
        raise NotImplementedError

    def result(self) -> Result:
        """The one on screen, whole."""
        raise NotImplementedError

    def open_link(self, link: Link) -> None:
        raise NotImplementedError

    def hold(self, is_held: bool) -> None:
        """Nothing is computed for a page that has fallen silent."""
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError

    def _check(self) -> None:
        """Refuses a form that could not even be drawn."""
        raise NotImplementedError

    def _link(self) -> Link:
        raise NotImplementedError

    def _refresh(self) -> None:
        raise NotImplementedError
