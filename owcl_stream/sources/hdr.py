"""Conversion of HDR pictures, in HLG or PQ, to sRGB. The curves are those of ITU-R BT.2100.

FFmpeg's own conversion takes seconds to start for each file, and halves the brightness.
"""

from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from owcl_stream.domain.arrays import Image

PQ, HLG = 16, 18  # transfer characteristics, as numbered in ITU-T H.273
TRANSFERS = (PQ, HLG)

_WHITE_NITS = 203  # the reference white of ITU-R BT.2408
_PQ_PEAK_NITS, _HLG_PEAK_NITS, _HLG_GAMMA = 10_000, 1000, 1.2
_KNEE = 0.8  # of white; brighter light is compressed, not clipped
_MAX_LIGHT, _LIGHT_STEPS = 8, 2**16
_TO_SRGB_PRIMARIES = {  # by their number in H.273: BT.2020, and Display P3
    9: [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]],
    12: [[1.2249, -0.2249, 0.0], [-0.0421, 1.0421, 0.0], [-0.0196, -0.0786, 1.0983]],
}


def to_srgb(signal: NDArray[np.uint16], transfer: int, primaries: int) -> Image:
    """`signal` is RGB, in the full range of 16 bits."""
    light = _light_table(transfer)[signal]  # 1 is white
    if matrix := _TO_SRGB_PRIMARIES.get(primaries):
        light = np.asarray(cv2.transform(light, np.array(matrix, np.float32)), np.float32)
    steps = (light * (_LIGHT_STEPS / _MAX_LIGHT)).clip(0, _LIGHT_STEPS - 1)
    return _srgb_table()[steps.astype(np.uint16)]


@cache
def _light_table(transfer: int) -> NDArray[np.float32]:
    signal = np.linspace(0, 1, 2**16)
    if transfer == PQ:
        power = signal ** (1 / 78.84375)
        linear = (np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)) ** (
            8192 / 1305
        )
        return (linear * _PQ_PEAK_NITS / _WHITE_NITS).astype(np.float32)
    bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    scene = np.where(signal <= 0.5, signal**2 / 3, bright)
    # The gamma is applied to each channel, as in zimg and in a standard camera, not to luminance.
    return (scene**_HLG_GAMMA * _HLG_PEAK_NITS / _WHITE_NITS).astype(np.float32)


@cache
def _srgb_table() -> Image:
    light = np.arange(_LIGHT_STEPS) * (_MAX_LIGHT / _LIGHT_STEPS)
    excess = np.maximum(light - _KNEE, 0) / (1 - _KNEE)
    light = np.minimum(light, _KNEE) + (1 - _KNEE) * excess / (1 + excess)
    encoded = np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return np.round(255 * encoded).astype(np.uint8)
