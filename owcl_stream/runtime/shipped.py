"""The head settings that ship with owcl. `make head-settings` writes their files."""

from functools import cache
from importlib import resources

import msgspec

from owcl_stream.head.settings import BoxCoefficients, HeadSettings


class ShippedSettings(msgspec.Struct, frozen=True):
    general: HeadSettings  # the mean of the others, for any encoder that they do not cover
    by_fingerprint: dict[str, HeadSettings]


@cache
def _load() -> ShippedSettings:
    text = (resources.files("owcl_stream.runtime") / "head_settings.json").read_bytes()
    return msgspec.json.decode(text, type=ShippedSettings)


@cache
def box_coefficients() -> BoxCoefficients:
    text = (resources.files("owcl_stream.runtime") / "box_coefficients.json").read_bytes()
    return msgspec.json.decode(text, type=BoxCoefficients)


def general() -> HeadSettings:
    return _load().general


def settings_for(fingerprint: str) -> HeadSettings:
    return _load().by_fingerprint.get(fingerprint, general())
