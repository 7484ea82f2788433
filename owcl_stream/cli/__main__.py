"""The entry point of `owcl`."""

import os
import signal
import sys
from typing import NoReturn


def start() -> NoReturn:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C amid the imports shows no traceback
    os.environ.setdefault("OPENCV_LOG_LEVEL", "ERROR")  # it warns at each try of a busy camera
    from owcl_stream.protocol import process

    if sys.argv[1:2] == ["run"]:
        process.start_early("owcl_stream.services.inference")
    try:
        from owcl_stream.cli.main import main
    except Exception as error:
        if "doctor" not in sys.argv:
            raise
        from owcl_stream.tools.doctor.libraries import report_alone

        report_alone(error)
    main()


if __name__ == "__main__":
    start()
