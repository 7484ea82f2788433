"""The options with which `owcl run` joins a fleet."""

import importlib.util
import ssl
from pathlib import Path
from typing import Annotated
from urllib.parse import unquote, urlsplit

import typer

from owcl_stream.domain.errors import OwclError, reason
from owcl_stream.protocol.ports import is_loopback
from owcl_stream.services.bridges.fleet import credentials as credentials_file
from owcl_stream.services.settings import FleetSettings
from owcl_stream.sources import logins
from owcl_stream.storage.state import State

_PANEL = "Fleet"

ServerOption = Annotated[
    str | None,
    typer.Option(
        "--fleet",
        metavar="URL",
        envvar="OWCL_FLEET",
        help="Share lessons through this NATS server: tls://HOST:4222, or nats://.",
        rich_help_panel=_PANEL,
    ),
]
CredentialsOption = Annotated[
    Path | None,
    typer.Option("--fleet-creds", metavar="FILE", help="A .creds file.", rich_help_panel=_PANEL),
]
AuthorityOption = Annotated[
    Path | None,
    typer.Option(
        "--fleet-ca",
        metavar="FILE",
        help="Require TLS, and trust the certificates in this PEM file.",
        rich_help_panel=_PANEL,
    ),
]
PlaintextOption = Annotated[
    bool,
    typer.Option(
        "--fleet-plaintext",
        help="Allow a server on another machine without TLS.",
        rich_help_panel=_PANEL,
    ),
]
ImagesOption = Annotated[
    bool | None,
    typer.Option(
        "--fleet-images/--no-fleet-images",
        help="Share pictures, or embeddings alone.",
        show_default="the state's, or pictures",
        rich_help_panel=_PANEL,
    ),
]


def bridge(
    state: State,
    url: str | None,
    credentials: Path | None,
    authority: Path | None,
    plaintext: bool,
) -> dict[str, FleetSettings]:
    """Everything is checked that can be without the server, which may be out of reach."""
    if not url:
        if credentials or authority or plaintext:
            raise OwclError(
                "--fleet-creds, --fleet-ca and --fleet-plaintext go with --fleet; name the server"
            )
        return {}
    if not all(map(importlib.util.find_spec, ("nats", "nkeys"))):
        raise OwclError("--fleet needs the NATS client; install owcl-stream[fleet]")
    try:
        parts = urlsplit(logins.encoded(url.strip()))
        if parts.scheme not in ("nats", "tls") or not parts.hostname or parts.path.strip("/"):
            raise ValueError
        host = f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname
        address = f"{host}:{parts.port or 4222}"
    except ValueError:
        raise OwclError("--fleet takes nats://[USER:PASSWORD@]HOST[:PORT], or tls://…") from None
    asks_for_tls = parts.scheme == "tls" or authority is not None
    if plaintext and asks_for_tls:
        raise OwclError("--fleet-plaintext contradicts tls:// and --fleet-ca; leave one side out")
    # With tls://, the client sends nothing, the password included, until TLS is up.
    requires_tls = asks_for_tls or not (plaintext or is_loopback(parts.hostname))
    user, password = (one and unquote(one) for one in (parts.username, parts.password))
    settings = FleetSettings(
        str(state.folder),
        f"{'tls' if requires_tls else 'nats'}://{address}",
        user,
        password,
        credentials_file.read(credentials.expanduser()) if credentials else None,
        _certificates(authority.expanduser()) if authority else None,
    )
    return {"fleet": settings}


def _certificates(path: Path) -> str:
    try:
        ssl.create_default_context(cafile=path)
    except OSError as error:
        cause = "it holds no certificate" if isinstance(error, ssl.SSLError) else reason(error)
        raise OwclError(f"--fleet-ca {path}: {cause}; give a PEM file") from None
    return str(path.absolute())
