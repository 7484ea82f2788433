"""One thing that was measured, and what it should be."""

from typing import Any

import msgspec


class Figure(msgspec.Struct, frozen=True):
    key: str
    what: str
    value: Any  # a number
    unit: str
    least: float | None = None
    most: float | None = None

    def __post_init__(self) -> None:
        msgspec.structs.force_setattr(self, "value", float(self.value))

    @property
    def is_met(self) -> bool | None:
        if self.least is not None:
            return self.value >= self.least
        return None if self.most is None else self.value <= self.most

    def shown(self) -> dict[str, str]:
        bounds = {"≥": self.least, "≤": self.most}
        target = "".join(f"{sign} {at:g}" for sign, at in bounds.items() if at is not None)
        return {
            "what": self.what,
            "measured": f"{self.value:.{0 if abs(self.value) >= 100 else 2}f} {self.unit}",
            "target": target + " MISSED" * (self.is_met is False),
        }
