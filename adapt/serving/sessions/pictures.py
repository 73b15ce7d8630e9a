"""The set of pictures that a folder session has chosen, which may take a while to read."""

from dataclasses import dataclass, replace
from functools import partial

from adapt.data import catalogue
from adapt.data.layout import SeveralDomains
from adapt.data.target import TargetSet
from adapt.engine.plan import own_domains
from adapt.errors import Refusal
from adapt.models.family import Family
from adapt.serving.service import Service
from adapt.serving.uploads import Reading

UPLOAD = "upload"


@dataclass(frozen=True)
class Choice:
    data: str
    upload: str | None
    domain: str | None
    pack: str


class Pictures:
    def __init__(self, service: Service) -> None:
        self.service = service
        self.target: TargetSet | None = None  # always of the present choice
        self.version = 0  # of `target`
        self.unknown_labels: dict[str, int] = {}
        self.own_domains: tuple[str, ...] | None = None  # of the last target
        self.reading: Reading | None = None
        self.domains: list[str] = []  # to choose from, if the upload has several
        self.problem = ""  # why there is no target
        self._choice: Choice | None = None
        self._good: tuple[Choice, TargetSet] | None = None

    @property
    def last_good(self) -> Choice | None:
        return self._good[0] if self._good else None

    def needed(self) -> TargetSet:
        if self.target is None:
            raise Refusal(self.problem)
        return self.target

    def follow(self, choice: Choice) -> None:
        """Refuses once, when a choice turns out to be unreadable."""
        try:
            if choice != self._choice:
                self._begin(choice)
            if self.reading and self.reading.future.done():
                reading, self.reading = self.reading, None
                self._take(choice, reading.future.result())
        except SeveralDomains as several:
            self.domains = several.domains
            self.problem = "This set has several domains: choose the target under the upload box."
        except Refusal as refusal:
            self.problem = str(refusal)
            raise

    def try_again(self) -> None:
        if self.target is None and self.reading is None:
            self._choice = None

    def cancel(self) -> None:
        if self.reading:
            self.reading.cancel()
        self.reading = None

    def _begin(self, choice: Choice) -> None:
        self.cancel()
        if self._choice and replace(self._choice, domain=None) != replace(choice, domain=None):
            self.domains = []
        self._choice, self.target, self.unknown_labels = choice, None, {}
        self.version += 1
        pack = self.service.models(choice.pack)
        named = partial(catalogue.named_target, choice.data, pack.classes)
        if self._good and self._good[0] == choice:
            self._take(*self._good)
        elif choice.data.startswith("sample:"):
            self._take(choice, named())
        elif choice.data != UPLOAD:
            self.reading = Reading(lambda _: named())
        elif choice.upload is None:
            self.problem = "There is no upload yet: choose a folder, files or a zip."
        else:
            self.reading = Reading.of(self.service.uploaded(choice.upload), pack, choice.domain)

    def _take(self, choice: Choice, target: TargetSet) -> None:
        self.service.hold_upload(self, target)
        self._good, self.target, self.problem = (choice, target), target, ""
        self.domains = list(target.domains)
        self.version += 1
        self.unknown_labels = target.unknown_labels
        self.own_domains = own_domains(self.service.models(choice.pack), Family.STREAM, target)
