"""What the supervisor tells the learner process."""

import msgspec

from owcl_stream.backbone.session import Device


class Settings(msgspec.Struct, frozen=True):
    state: str
    device: Device
