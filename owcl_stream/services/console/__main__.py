"""The entry point of the console process, which the supervisor starts."""

from owcl_stream.protocol import process
from owcl_stream.services.console.server import serve
from owcl_stream.services.settings import ConsoleSettings

if __name__ == "__main__":
    process.run_child(serve, ConsoleSettings)
