"""Valid class names, and when two names are the same."""

import unicodedata
from functools import lru_cache

from owcl_stream.domain.errors import OwclError

MAX_LENGTH = 100
# All but the first are invisible, and come with pasted text.
_BLANKS = " \u200b\u200e\u200f\u2060\ufeff"

# What the console, the commands and MQTT show in place of a name, as keys.
STATUS_WORDS = frozenset(
    {"unknown", "ignored", "nothing in view", "none of my classes"}
    | {"(unknown)", "(ignored)", "(empty)"}
)


def clean(label: str, max_length: int = MAX_LENGTH) -> str:
    """The label as it is stored and shown."""
    if not isinstance(label, str):
        raise OwclError(f"a {type(label).__name__} is not a label", "give its name as text")
    text = " ".join(unicodedata.normalize("NFC", label).split()).strip(_BLANKS)
    if all(unicodedata.category(character) in ("Cf", "Zs") for character in text):
        raise OwclError("the label is empty", "give the class a name")
    if len(text) > max_length:
        raise OwclError(
            f"the label {text[:20]!r}… is over the limit of {max_length} characters",
            code="over_limit",
        )
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in text):
        raise OwclError(
            f"the label {text!r} holds a control character or is not Unicode", "retype it"
        )
    return text


def new_name(label: str) -> str:
    """The cleaned name of a class that does not exist yet. It must not read as a status."""
    name = clean(label)
    if key(name) in STATUS_WORDS:
        raise OwclError(
            f"{name!r} cannot name a class, as it would read as a status",
            "choose another name; or mark the thing as unknown, or ignore it",
        )
    return name


def robot(name: str) -> str:
    """A robot's name, cleaned by the same rules as a label."""
    try:
        return clean(name)
    except OwclError:
        raise OwclError(
            f"{name[:20]!r} cannot name a robot", f"give 1 to {MAX_LENGTH} printable characters"
        ) from None


@lru_cache(maxsize=16_384)  # replaying the log needs the key of every name
def key(label: str) -> str:
    """A key that is equal for labels that differ only in case, Unicode form or spacing."""
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", label).casefold())
    return " ".join(folded.split())
