"""The entry point of `owcl`."""

import os
import signal
import sys
from typing import NoReturn


def start() -> NoReturn:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # no traceback on Ctrl-C during the imports
    os.environ.setdefault("OPENCV_LOG_LEVEL", "ERROR")  # or a busy camera floods the log
    from owcl_stream.protocol import process

    if sys.argv[1:2] == ["run"]:
        process.start_early("owcl_stream.services.inference")
    if "doctor" in sys.argv:
        from owcl_stream.tools.doctor.boards import exit_if_the_runtime_crashes

        exit_if_the_runtime_crashes()
    try:
        from owcl_stream.cli.main import main
    except Exception as error:
        if "doctor" not in sys.argv:
            raise
        from owcl_stream.tools.doctor.libraries import report_import_failure

        report_import_failure(error)
    main()


if __name__ == "__main__":
    start()
