"""`owcl keygen`, and the options of `owcl run` that open it to the network."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from owcl_stream.cli.options import JsonOption
from owcl_stream.domain.errors import OwclError
from owcl_stream.protocol import curve, keys
from owcl_stream.protocol.keys import Keys
from owcl_stream.protocol.remote import SOCKETS
from owcl_stream.services.settings import GatewaySettings
from owcl_stream.sources import pushed
from owcl_stream.sources.frame import printable
from owcl_stream.storage.state import State
from owcl_stream.tools import output

ListenOption = Annotated[
    str | None,
    typer.Option(
        metavar="HOST:PORT",
        help="Serve clients on other machines, on this port and the next two. Needs --key and "
        "--allow.",
    ),
]
KeyOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="This pipeline's secret key, from `owcl keygen`."),
]
AllowOption = Annotated[
    Path | None,
    typer.Option(
        metavar="KEYS", help="The public keys that may connect: a file, or a folder of .key files."
    ),
]


def keygen(
    name: Annotated[Path, typer.Argument(help="Write NAME.key, and the secret NAME.key_secret.")],
    as_json: JsonOption = False,
) -> None:
    """Make a pair of keys, for a pipeline that listens on the network or for a client of it."""
    name = name.expanduser()
    if name.is_dir():
        raise OwclError(f"{name} is a folder; give the pair a name, such as {name / 'robot'}")
    public, secret = keys.generate(name.with_suffix("") if name.suffix == keys.PUBLIC else name)
    paths = {"public": printable(public), "secret": printable(secret)}
    output.record(paths, paths, as_json)


def checked(
    sources: Sequence[str], listen: str | None, key: Path | None, allow: Path | None
) -> Keys | None:
    """The keys, if anything is to listen on the network. Every address is free."""
    pushing = [one for one in sources if one.startswith(pushed.SCHEMES)]
    if len(set(pushing)) < len(pushing):
        raise OwclError("a socket is given twice as a --source; it can feed only one")
    places = [curve.split(one) for one in pushing if one.startswith(curve.SCHEME)]
    if listen is not None:
        host, first = curve.split(listen, len(SOCKETS))
        places += [(host, first + offset) for offset in range(len(SOCKETS))]
    if len(set(places)) < len(places):
        raise OwclError(f"--listen {listen} takes three ports, and a --source has one; move it")
    found = _keys(key, allow) if places else None
    if (key or allow) and not found:
        raise OwclError("--key and --allow are for --listen or a tcp:// source; add one")
    for place in places:
        curve.vacant(*place)
    for address in pushing:
        pushed.Pushed(address, found).vacant()
    return found


def gateway(state: State, listen: str | None, paths: Keys | None) -> dict[str, GatewaySettings]:
    """The bridge that `--listen` asks for, if it does."""
    return (
        {"gateway": GatewaySettings(str(state.folder), listen, paths)} if listen and paths else {}
    )


def _keys(key: Path | None, allow: Path | None) -> Keys:
    if not (key and allow):
        raise OwclError(
            "listening on the network needs --key, this pipeline's secret key, and --allow, the "
            "clients' public keys; `owcl keygen` makes them"
        )
    keys.read_secret(key := key.expanduser())
    keys.read_allowed(allow := allow.expanduser())
    return Keys(str(key), str(allow))
