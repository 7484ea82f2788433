"""What the supervisor tells the fleet process."""

import msgspec


class Settings(msgspec.Struct, frozen=True):
    state: str
    server: str  # with no user or password in it
    user: str | None = None  # a token, if there is no password
    password: str | None = None
    credentials: str | None = None  # the text of a .creds file
    authority: str | None = None  # a file with the certificates to trust
