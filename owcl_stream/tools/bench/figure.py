"""One measured value and its target."""

from typing import Any

import msgspec


class Figure(msgspec.Struct, frozen=True):
    key: str
    what: str
    value: Any  # any number, NumPy's included
    unit: str
    minimum: float | None = msgspec.field(default=None, name="least")
    maximum: float | None = msgspec.field(default=None, name="most")

    def __post_init__(self) -> None:
        msgspec.structs.force_setattr(self, "value", float(self.value))

    @property
    def is_met(self) -> bool | None:
        if self.minimum is not None:
            return self.value >= self.minimum
        return None if self.maximum is None else self.value <= self.maximum

    def as_fields(self) -> dict[str, object]:
        return msgspec.to_builtins(self) | {"met": self.is_met}

    def as_row(self) -> dict[str, str]:
        bounds = {"≥": self.minimum, "≤": self.maximum}
        target = "".join(f"{sign} {bound:g}" for sign, bound in bounds.items() if bound is not None)
        return {
            "what": self.what,
            "measured": f"{self.value:.{0 if abs(self.value) >= 100 else 2}f} {self.unit}",
            "target": target + " MISSED" * (self.is_met is False),
        }
