"""The fleet process: it keeps the lessons of a state and of a NATS server the same."""
