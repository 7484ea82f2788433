"""The socket buffer that an image must fit in, as DDS sends it in one burst of UDP packets."""

from contextlib import suppress
from pathlib import Path

WANTED_BYTES = 32 * 2**20  # a raw 4K image
HINT = (
    f"run `sudo sysctl net.core.rmem_max={WANTED_BYTES}` and restart owcl, or use the camera's "
    "compressed topic"
)
_LIMIT_FILE = Path("/proc/sys/net/core/rmem_max")


def shortage(size: int = WANTED_BYTES) -> str | None:
    """What is wrong, if Linux gives no socket a buffer of this size."""
    with suppress(OSError):
        if (limit := int(_LIMIT_FILE.read_text())) < min(size, WANTED_BYTES):
            return f"net.core.rmem_max is {limit:,} bytes, so larger images are often lost"
    return None
