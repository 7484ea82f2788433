"""The settings of the fleet bridge, from the options of `owcl run`."""

import importlib.util
import ssl
from contextlib import suppress
from pathlib import Path

from owcl_stream.domain.errors import OwclError, reason
from owcl_stream.protocol.ports import is_loopback
from owcl_stream.services.bridges.fleet import credentials as credentials_file
from owcl_stream.services.settings import FleetSettings
from owcl_stream.sources import logins
from owcl_stream.storage.state import State


def bridge(
    state: State, url: str | None, credentials: Path | None, authority: Path | None, plaintext: bool
) -> dict[str, FleetSettings]:
    """Check the options without contacting the server, which may be unreachable for now."""
    if not url:
        if credentials or authority or plaintext:
            cause = "--fleet-creds, --fleet-ca and --fleet-plaintext need a server"
            raise OwclError(cause, "add --fleet")
        return {}
    if not all(map(importlib.util.find_spec, ("nats", "nkeys"))):
        raise OwclError("--fleet needs nats-py", "install owcl-stream[fleet]", "missing_dependency")
    login = _parse_url(url)
    asks_for_tls = login.scheme == "tls" or authority is not None
    if plaintext and asks_for_tls:
        raise OwclError("--fleet-plaintext contradicts tls:// and --fleet-ca", "leave it out")
    # With tls://, the client sends nothing, not even the password, before the handshake.
    scheme = "tls" if asks_for_tls or not (plaintext or is_loopback(login.host)) else "nats"
    host = f"[{login.host}]" if ":" in login.host else login.host
    settings = FleetSettings(
        str(state.folder),
        f"{scheme}://{host}:{login.port or 4222}",
        login.user,
        login.password,
        credentials_file.read(credentials.expanduser()) if credentials else None,
        _check_certificates(authority.expanduser()) if authority else None,
    )
    return {"fleet": settings}


def _parse_url(url: str) -> logins.Login:
    encoded = logins.encoded(url.strip())  # refuses an ambiguous @, with its own hint
    with suppress(OwclError):
        if (login := logins.parse(encoded)).scheme in ("nats", "tls") and not login.path:
            return login
    hint = "--fleet takes nats://[USER:PASSWORD@]HOST[:PORT], or the same with tls://"
    raise OwclError("the fleet's address is malformed", hint)


def _check_certificates(path: Path) -> str:
    try:
        ssl.create_default_context(cafile=path)
    except OSError as error:
        cause = "it holds no certificate" if isinstance(error, ssl.SSLError) else reason(error)
        raise OwclError(f"--fleet-ca {path}: {cause}", "give a PEM file") from None
    return str(path.absolute())
