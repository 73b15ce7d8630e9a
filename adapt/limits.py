"""Upper limits on input. The operator raises or lowers each through the environment."""

import os
from dataclasses import dataclass

from adapt.errors import Refusal


@dataclass(frozen=True)
class Limit:
    name: str
    default: float
    unit: str = ""

    @property
    def variable(self) -> str:
        return f"SHIFT_LAB_MAX_{self.name.upper()}"

    @property
    def value(self) -> float:
        written = os.environ.get(self.variable, self.default)
        try:
            return float(written)
        except ValueError:
            raise Refusal(f"{self.variable} must be a number, not '{written}'.") from None

    def check(self, amount: float, subject: str) -> None:
        if amount > self.value:
            allowed = f"{self.value:,.10g} {self.unit}".strip()
            raise Refusal(f"{subject} is over the limit of {allowed} (set by {self.variable}).")


PICTURES = Limit("pictures", 20_000, "pictures")
MEGAPIXELS = Limit("megapixels", 100, "megapixels")
UNPACKED = Limit("unpacked_gb", 2, "GB unpacked")
SAVED_RUN = Limit("saved_run_mb", 50, "MB for a saved run")
LABEL_LIST = Limit("label_list_mb", 20, "MB for a label list")
