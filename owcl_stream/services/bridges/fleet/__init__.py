"""The fleet process: it synchronizes a state's lessons with a NATS server."""
