"""What the supervisor tells the console process."""

import msgspec


class Settings(msgspec.Struct):
    state: str
    listener: int  # a listening socket, which outlasts the process, so that the address does
    token: str
