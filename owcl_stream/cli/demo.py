"""`owcl demo`."""

from typing import Annotated

from typer import Option

from owcl_stream.cli.options import (
    DeviceOption,
    HostOption,
    ModelOption,
    PortOption,
    TokenOption,
    WholeFrameOption,
)
from owcl_stream.domain.errors import OwclError
from owcl_stream.protocol.ports import LOOPBACK
from owcl_stream.tools import demo as demos


def demo(
    live: Annotated[bool, Option("--live", help="Keep running, and teach in the console.")] = False,
    host: HostOption = LOOPBACK,
    port: PortOption = None,
    token: TokenOption = None,
    model: ModelOption = None,
    whole_frame: WholeFrameOption = None,
    device: DeviceOption = "auto",
) -> None:
    """See owcl learn in half a minute. No camera is needed."""
    if not live and (host, port) != (LOOPBACK, None):
        raise OwclError("--host and --port apply only to the console", "add --live")
    demos.play(model, device, whole_frame, (host, port, token) if live else None)
