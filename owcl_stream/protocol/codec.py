"""Messages to and from msgpack."""

import io
from itertools import islice
from typing import Any

import msgpack
import msgspec

from owcl_stream.domain.errors import OwclError, reason
from owcl_stream.domain.events import PROTOCOL, Message

MAX_BYTES = 64 * 2**20
MAX_WEIGHT = 256 * 2**20  # what a message may take in memory once it is decoded
NUMBER_WEIGHT = 32  # a float, and its place in a list
VALUE_WEIGHT = 2**10  # anything else: more than it takes, which bounds the time as well
_MAX_DEPTH = 8
_MAX_ITEMS = 2**16
_MAX_TEXT_BYTES = 2**14

# By msgpack's first byte.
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
    """NumPy's strings are a subclass of `str`, which msgspec does not take as it is."""
    if not isinstance(value, str):
        raise TypeError(f"it holds a {type(value).__name__} where text is expected")
    return str(value)


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise OwclError(
            f"the message holds {size / 2**20:.0f} MiB, over the limit of {MAX_BYTES >> 20} MiB; "
            "send it in several batches"
        )


def check_weight(weight: int) -> int:
    if weight > MAX_WEIGHT:
        raise OwclError(
            f"the message holds too many values to decode within {MAX_WEIGHT >> 20} MiB; send it "
            "in several batches"
        )
    return weight


def decode_request(data: bytes, kind: Any) -> Any:
    """A message of that type, or of that union, from a sender that is not trusted to be right."""
    check_size(len(data))
    try:
        weigh(data)
        if msgspec.msgpack.decode(data, type=_Version).protocol != PROTOCOL:
            raise ValueError(f"this owcl speaks protocol {PROTOCOL} only")
        return msgspec.msgpack.decode(data, type=kind)
    except (ValueError, msgpack.UnpackException, msgspec.DecodeError) as error:
        raise OwclError(
            f"the message is malformed ({reason(error)[:200]}); send one msgpack map as the "
            "protocol describes"
        ) from None


def weigh(data: bytes) -> int:
    """At most how much memory it would take, found without keeping any of it.

    One byte of msgpack can be a list of 64, so a limit on the size alone would allow gigabytes.
    """
    reader = msgpack.Unpacker(
        io.BytesIO(data),
        max_buffer_size=MAX_BYTES,
        max_str_len=_MAX_TEXT_BYTES,
        max_array_len=0,  # lists and maps are entered below, and never built
        max_map_len=0,
        ext_hook=_refuse_extension,
    )
    weight, unread = 0, [1]  # how many values are still to come, at each depth
    while unread:
        if not unread[-1]:
            unread.pop()
            continue
        unread[-1] -= 1
        weight += VALUE_WEIGHT
        if (first := _peek(data, reader)) in _MAPS:
            unread.append(2 * reader.read_map_header())
        elif first not in _LISTS:
            value = reader.unpack()
            weight += len(value) if isinstance(value, bytes) else 0
            weight += 4 * len(value) if isinstance(value, str) else 0
        elif (items := reader.read_array_header()) > _MAX_ITEMS:
            raise ValueError(f"a list is over the limit of {_MAX_ITEMS} items")
        elif items and _peek(data, reader) in _NUMBERS:  # an embedding, passed over at C's speed
            weight += NUMBER_WEIGHT * items
            if not {int, float}.issuperset(map(type, islice(reader, items))):
                raise ValueError("a list of numbers holds something else")
        else:
            unread.append(items)
        if len(unread) > _MAX_DEPTH + 1:
            raise ValueError(f"it is nested more than {_MAX_DEPTH} deep")
        check_weight(weight)
    return weight


def _peek(data: bytes, reader: Any) -> int:
    if reader.tell() >= len(data):
        raise ValueError("it is cut short")
    return data[reader.tell()]


def _refuse_extension(code: int, _: bytes) -> None:
    raise ValueError(f"it holds the extension type {code}")


def json_line(value: object) -> bytes:
    return msgspec.json.encode(value) + b"\n"
