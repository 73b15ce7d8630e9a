"""The models that a run can choose from: a pack, or stock models. Opening one loads no weights."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING

from adapt.data.picture import Framing
from adapt.models.family import Family

if TYPE_CHECKING:  # these need PyTorch
    from adapt.backend import Backend
    from adapt.models.norms import Weights
    from adapt.models.source import Classifier, Source

# What autograd keeps of one picture in one model, at 224 px in float32.
_ACTIVATIONS = {"resnet18": 19e6, "resnet50": 87e6}


def activation_bytes(architecture: str, size: int) -> float:
    return _ACTIVATIONS.get(architecture, _ACTIVATIONS["resnet50"]) * (size / 224) ** 2


class ModelSet(ABC):
    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    @abstractmethod
    def classes(self) -> tuple[str, ...]: ...

    @property
    @abstractmethod
    def side(self) -> int:
        """How many pixels to keep along each side of a picture."""

    @property
    def variant(self) -> str | None:
        """Of its one-picture models."""
        return None

    @property
    def has_puzzles(self) -> bool:
        return False

    @abstractmethod
    def domains(self, family: Family) -> dict[str, tuple[str, ...]]:
        """Its models of that family, each with the domains that it is known to be trained on."""

    @abstractmethod
    def hashes(self, family: Family) -> dict[str, str]:
        """Of those models' files."""

    @abstractmethod
    def identity(self) -> list[object]:
        """All else that their answers depend on, as JSON."""

    @abstractmethod
    def framings(self, family: Family) -> list[Framing]: ...

    @abstractmethod
    def activation_bytes(self, family: Family) -> float:
        """An estimate of what autograd keeps of one picture in one model."""

    @abstractmethod
    def load(self, family: Family, name: str, backend: "Backend") -> "Classifier": ...

    @abstractmethod
    def narrowed(self, classes: Sequence[str]) -> "ModelSet":
        """Answering with only some of its classes."""

    @abstractmethod
    def exported(self, source: "Source", adapted: "Weights") -> dict[str, bytes]:
        """The files of a folder from which a program loads the source without this package."""

    @abstractmethod
    def loading_example(self, folders: Sequence[str]) -> str:
        """Such a program."""
