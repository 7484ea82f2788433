"""Encoding messages as msgpack, and decoding requests within the limits of `docs/network.md`.

One byte of msgpack can decode to a list of 64 bytes, so a limit on the size alone would allow
gigabytes. A request is therefore also limited by its weight: a bound on its memory once decoded.
"""

import io
from itertools import islice
from typing import Any

import msgpack
import msgspec

from owcl_stream.domain.errors import OwclError, reason
from owcl_stream.domain.events import PROTOCOL, Message

MAX_BYTES, MAX_WEIGHT = 64 * 2**20, 256 * 2**20
NUMBER_WEIGHT = 32  # a number in a list
VALUE_WEIGHT = 2**10  # any other value; this is an overestimate, which also limits the time
_MAX_DEPTH, _MAX_ITEMS, _MAX_TEXT_BYTES = 8, 2**16, 2**14
_SPLIT_HINT = "send it in several batches"

# The first byte of a msgpack value gives its type.
_LISTS = {*range(0x90, 0xA0), 0xDC, 0xDD}
_MAPS = {*range(0x80, 0x90), 0xDE, 0xDF}
_NUMBERS = {*range(0x80), *range(0xCA, 0xD4), *range(0xE0, 0x100)}


class _Version(msgspec.Struct):
    protocol: int = PROTOCOL


def encode(message: Message) -> bytes:
    try:
        return msgspec.msgpack.encode(message, enc_hook=_as_text)
    except (OverflowError, TypeError, UnicodeEncodeError) as error:
        raise OwclError(f"the message cannot be encoded: {reason(error)}") from None


def _as_text(value: object) -> str:
    """Convert NumPy's strings: they are a subclass of `str`, which msgspec refuses."""
    if not isinstance(value, str):
        raise TypeError(f"it holds a {type(value).__name__} where text is expected")
    return str(value)


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        cause = f"the message has {size / 2**20:.0f} MiB, over the limit of {MAX_BYTES >> 20} MiB"
        raise OwclError(cause, _SPLIT_HINT, "over_limit")


def check_weight(weight: int) -> int:
    if weight > MAX_WEIGHT:
        cause = f"the message has too many values to decode within {MAX_WEIGHT >> 20} MiB"
        raise OwclError(cause, _SPLIT_HINT, "over_limit")
    return weight


def decode_request(data: bytes, kind: Any) -> Any:
    """Decode untrusted bytes as a message of the type, or union of types, `kind`."""
    check_size(len(data))
    try:
        weigh(data)
        if msgspec.msgpack.decode(data, type=_Version).protocol != PROTOCOL:
            raise ValueError(f"this owcl supports protocol {PROTOCOL} only")
        return msgspec.msgpack.decode(data, type=kind)
    except (ValueError, IndexError, msgpack.UnpackException, msgspec.DecodeError) as error:
        cause = "it is cut short" if isinstance(error, IndexError) else reason(error)[:200]
        hint = "send one msgpack map as the protocol describes"
        raise OwclError(f"the message is malformed ({cause})", hint) from None


def weigh(data: bytes) -> int:
    """Check a message's limits and return its weight, without building any list or map."""
    limits = {"max_str_len": _MAX_TEXT_BYTES, "max_array_len": 0, "max_map_len": 0}
    reader = msgpack.Unpacker(io.BytesIO(data), max_buffer_size=MAX_BYTES, **limits)
    return check_weight(_add_next_value(data, reader, weight=0, depth=1))


def _add_next_value(data: bytes, reader: Any, weight: int, depth: int) -> int:
    weight, first = check_weight(weight + VALUE_WEIGHT), data[reader.tell()]
    if first in _MAPS:
        items = 2 * reader.read_map_header()
    elif first not in _LISTS:
        if isinstance(value := reader.unpack(), msgpack.ExtType):
            raise ValueError(f"it holds the extension type {value.code}")
        size = len(value) if isinstance(value, bytes | str) else 0
        return weight + (4 * size if isinstance(value, str) else size)
    elif (items := reader.read_array_header()) > _MAX_ITEMS:
        raise ValueError(f"a list is over the limit of {_MAX_ITEMS} items")
    elif items and data[reader.tell()] in _NUMBERS:  # an embedding: too long for a Python loop
        if not {int, float}.issuperset(map(type, islice(reader, items))):
            raise ValueError("a list of numbers holds something else")
        return weight + NUMBER_WEIGHT * items
    if depth > _MAX_DEPTH:
        raise ValueError(f"it is nested more than {_MAX_DEPTH} deep")
    for _ in range(items):
        weight = _add_next_value(data, reader, weight, depth + 1)
    return weight


def json_line(value: object) -> bytes:
    return msgspec.json.encode(value) + b"\n"
