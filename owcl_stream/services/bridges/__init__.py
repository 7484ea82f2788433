"""Processes that join a pipeline to other systems. Each is a client of the public protocol."""
