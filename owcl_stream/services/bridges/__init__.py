"""Processes that connect a pipeline to other systems. Each uses the public protocol."""
