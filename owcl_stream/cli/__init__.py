"""The `owcl` command line. It parses arguments and prints; `tools` and `api` do the work."""
