"""The processes of a running pipeline. None imports another."""
