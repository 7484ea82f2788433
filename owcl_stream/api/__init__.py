"""The Python API, and the operations that the commands are built on."""
