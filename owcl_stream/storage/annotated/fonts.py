"""Finding a font that has every character of a name."""

import logging
import shutil
import subprocess
import unicodedata
from functools import lru_cache

from PIL import ImageFont

Font = ImageFont.FreeTypeFont | ImageFont.ImageFont

log = logging.getLogger(__name__)


def drawable(text: str, size: int) -> tuple[str, Font]:
    """The text and a font for it. If no font has its characters, they become their code points."""
    if text.isascii():
        return text, ImageFont.load_default(size)
    if installed := _installed_font(text):
        file, index = installed
        return text, ImageFont.truetype(file, size, index)
    return text.encode("ascii", "backslashreplace").decode(), ImageFont.load_default(size)


@lru_cache(maxsize=4096)
def _installed_font(text: str) -> tuple[str, int] | None:
    """The file of a font, and its index there. The font that comes with Pillow has only ASCII."""
    visible = {f"{ord(c):x}" for c in text if unicodedata.category(c) != "Cf"}
    pattern = f":scalable=true:color=false:charset={' '.join(visible)}"
    if shutil.which("fc-list") and _fontconfig("fc-list", pattern, "file"):
        # `fc-match` chooses the best font, but always gives one, even if it lacks the characters.
        found = _fontconfig("fc-match", "--format=%{index} %{file}", f"sans-serif{pattern}")
        index, _, file = found.partition(" ")
        return file, int(index)
    hint = "install fontconfig and a font for it, such as fonts-noto or fonts-noto-cjk"
    log.warning("no installed font can draw %r, so it is saved as code points; %s", text, hint)
    return None


def _fontconfig(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout
