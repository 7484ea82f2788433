"""How much of the record of past sightings is kept."""

import math
from dataclasses import dataclass
from numbers import Real

from owcl_stream.domain.errors import OwclError

DEFAULT_DAYS, DEFAULT_MB = 30.0, 512.0


@dataclass(frozen=True)
class Retention:
    days: float
    mb: float

    @property
    def is_on(self) -> bool:
        return self.days > 0 and self.mb > 0


def check_days(days: float | None) -> float | None:
    return _checked(days, 0, "days", "give a positive number, or 0 to keep no sightings")


def check_mb(mb: float | None) -> float | None:
    return _checked(mb, 1, "MB", "give at least 1, or 0 to keep no sightings")


def _checked(value: float | None, least: float, unit: str, hint: str) -> float | None:
    if value is None:
        return None
    if not (isinstance(value, Real) and (value == 0 or least <= value < math.inf)):
        raise OwclError(f"the record cannot be limited to {value!r} {unit}", hint)
    return float(value)
