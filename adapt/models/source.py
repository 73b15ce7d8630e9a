"""What a method may know of a model. Each kind of model implements this in a file of its own."""

from abc import ABC, abstractmethod

from torch import Tensor

from adapt.backend import Backend
from adapt.models import norms
from adapt.models.norms import Norm, Weights


class Classifier(ABC):
    """Loaded weights, shared between runs and never written."""

    name: str
    weights: Weights
    backend: Backend

    @property
    @abstractmethod
    def fingerprint(self) -> str:
        """The same for the same weights, wherever they lie."""

    @property
    def identity(self) -> str:
        """All that its answer to a picture depends on."""
        return f"{self.fingerprint} {self.backend.describe()}"

    @abstractmethod
    def normalise(self, pixels: Tensor) -> Tensor:
        """A batch of pictures, from 0 to 255, to the `images` that the other methods take."""

    @abstractmethod
    def logits(self, images: Tensor) -> Tensor:
        """N × C, without adaptation."""

    @property
    @abstractmethod
    def head(self) -> tuple[Tensor, Tensor] | None:
        """The rows and the bias that turn features into logits, if a linear layer does."""


class Source(Classifier):
    """A model that a stream method can adapt, by putting tensors of its own in place of some."""

    classes: int
    width: int  # of the features
    # Most models break if a picture's own statistics are mixed into BatchNorm's.
    bears_own_statistics = False

    @abstractmethod
    def forward(
        self, images: Tensor, own: Weights | None = None, norm: Norm = norms.stored
    ) -> tuple[Tensor, Tensor]:
        """Features and logits, with `own` tensors in place of the shared ones of their names."""

    def second_view(self, images: Tensor) -> Tensor:
        """Inputs of the same classes. No change suits every model: a mirror spoils a digit."""
        return images

    @property
    @abstractmethod
    def batch_norms(self) -> tuple[str, ...]:
        """The layers with running statistics, from the input on."""

    @abstractmethod
    def scales_and_shifts(self, of_the_head: bool = True) -> tuple[str, ...]:
        """The tensors that gradient steps may change: those of the normalisation layers."""

    def logits(self, images: Tensor) -> Tensor:
        return self.forward(images)[1]
