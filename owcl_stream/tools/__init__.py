"""The work behind the commands, such as `run`, `demo`, `doctor`, `bench` and `replay`."""
