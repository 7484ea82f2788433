"""Labelled data sets, one file for each format. `reader.read` detects the format."""
