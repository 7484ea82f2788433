"""Data sets with boxes, one file for each format. `boxed.read` detects the format."""
