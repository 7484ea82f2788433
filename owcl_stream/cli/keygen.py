"""`owcl keygen`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from owcl_stream.cli.options import JsonOption
from owcl_stream.domain.errors import OwclError
from owcl_stream.protocol import keys
from owcl_stream.sources.frame import printable
from owcl_stream.tools import output


def keygen(
    name: Annotated[Path, Argument(help="Write NAME.key, and the secret NAME.key_secret.")],
    as_json: JsonOption = False,
) -> None:
    """Generate a key pair for a pipeline or a client on the network."""
    if (name := name.expanduser()).is_dir():
        raise OwclError(f"{name} is a folder", f"give the pair a name, such as {name / 'robot'}")
    public, secret = keys.generate(name.with_suffix("") if name.suffix == keys.PUBLIC else name)
    paths = {"public": printable(public), "secret": printable(secret)}
    output.record(paths, paths, as_json)
