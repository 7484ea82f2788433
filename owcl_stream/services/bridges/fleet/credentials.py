"""Reading a NATS `.creds` file, which holds a user's JWT and private seed."""

import re
from pathlib import Path

from owcl_stream.domain.errors import OwclError

_MAX_BYTES = 2**16


def read(path: Path) -> str:
    """Return the credentials in the exact layout that the NATS client requires."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        text = file.read(_MAX_BYTES)
    jwt = re.search(r"\beyJ[\w-]+\.[\w-]+\.[\w-]+", text)
    seed = re.search(r"\bSU[A-Z2-7]{56}\b", text)
    if not (jwt and seed):
        raise OwclError(f"{path} lacks a user's JWT or seed", "use a .creds file in UTF-8")
    return (
        f"-----BEGIN NATS USER JWT-----\n{jwt[0]}\n------END NATS USER JWT------\n"
        f"-----BEGIN USER NKEY SEED-----\n{seed[0]}\n------END USER NKEY SEED------\n"
    )
