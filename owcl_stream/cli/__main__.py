"""The entry point of `owcl`."""

import signal
from typing import NoReturn


def start() -> NoReturn:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C amid the imports shows no traceback
    from owcl_stream.cli.main import main

    main()


if __name__ == "__main__":
    start()
