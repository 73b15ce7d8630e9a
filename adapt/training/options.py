"""Everything that a user can set for training. It needs no PyTorch, so refusals are quick."""

from typing import Any, Literal

from pydantic import ConfigDict, field_validator
from pydantic.dataclasses import dataclass

from adapt.errors import Refusal
from adapt.models.family import Family
from adapt.models.manifest import WITH_AUXILIARY_PUZZLES, Variant
from adapt.settings import PathText, Text, items, setting

# These shape a new pack. One that is continued keeps its own.
_SHAPING = ("quick", "backbone", "variant", "domains", "adapt_to", "side_domains", "leave_one_out")


@dataclass(frozen=True, kw_only=True, config=ConfigDict(extra="forbid", allow_inf_nan=False))
class Options:
    quick: bool = setting(False, "Train only the heads and the auxiliary block, in minutes.")
    backbone: Literal["resnet18", "resnet50"] = setting("resnet18", "Pretrained on ImageNet.")
    networks: Literal["both", "sources", "ges"] = setting(
        "both", "A source model for each domain, a GeS model of them all, or both."
    )
    recipe: Literal["strong", "paper", "predictive", "polish"] = setting(
        "strong", "predictive is the GeOS paper's Adam recipe. polish is made for --start-from."
    )
    start_from: PathText | None = setting(None, "Go on training the models of this pack.")
    hold_out: PathText | None = setting(
        None, "A text file that lists the validation pictures. Default: a tenth of each domain."
    )
    variant: Variant = setting("ges", "The GeOS paper's network, or one that it compares.")
    domains: tuple[Text, ...] | None = setting(None, "The labelled domains. Default: all others.")
    adapt_to: Text | None = setting(
        None, "An unlabelled target that the puzzle learns from, and for GeS validates on."
    )
    side_domains: tuple[Text, ...] = setting(
        (), "Unlabelled domains that the puzzle learns from too (predictive adaptation)."
    )
    entropy: float = setting(0.1, "Weight of JiGen's entropy loss on --adapt-to.", ge=0, le=100)
    leave_one_out: bool = setting(False, "Also a GeS model without each domain, for benchmarks.")
    epochs: int | None = setting(None, "Default: the recipe's.", ge=1, le=10_000)
    batch_size: int | None = setting(None, "Default: the recipe's.", ge=4, le=4096)
    size: int = setting(224, "The side of a picture in pixels.", ge=64, le=512)
    limit: int | None = setting(None, "Use only this many pictures of each domain.", ge=4)
    compress: bool = setting(False, "Store convolutions in two bits, and not in sixteen.")
    seed: int = setting(0, "Fixes the split and every random choice.", ge=0, lt=2**32)

    @field_validator("domains", "side_domains", mode="before")
    @classmethod
    def _split(cls, written: Any) -> Any:
        return items(written) if isinstance(written, str) else written

    def trains(self, family: Family) -> bool:
        return self.networks in ("both", family)

    def __post_init__(self) -> None:
        for name in (*_SHAPING, "size") if self.start_from else ():
            if getattr(self, name) != getattr(Options(), name):
                flag = f"--{name.replace('_', '-')}"
                raise Refusal(f"--start-from keeps that pack's models as they are: drop {flag}.")
        has_puzzles = self.variant in WITH_AUXILIARY_PUZZLES and self.networks != "sources"
        is_jigen = self.variant == "jigen" and self.networks != "sources"
        problems = {
            "--quick trains only the variants ges and rotation.": self.quick
            and self.variant not in WITH_AUXILIARY_PUZZLES,
            "--quick has a schedule of its own: leave out --recipe and --epochs.": self.quick
            and (self.epochs or self.recipe != "strong"),
            "The predictive recipe is for GeS: add --networks ges.": self.recipe == "predictive"
            and self.networks != "ges",
            "polish leaves part of GeS untrained: add --start-from.": self.recipe == "polish"
            and self.trains(Family.ONE_PICTURE)
            and not self.start_from,
            "--adapt-to needs a network with a puzzle: ges, rotation or jigen.": self.adapt_to
            and not (has_puzzles or is_jigen),
            "--side-domains needs the variant ges or rotation.": self.side_domains
            and not has_puzzles,
            "Choose --adapt-to or --side-domains, not both.": self.adapt_to and self.side_domains,
        }
        for problem, applies in problems.items():
            if applies:
                raise Refusal(problem)
