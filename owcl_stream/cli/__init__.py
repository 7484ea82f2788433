"""The `owcl` command: its verbs, and the supervisor of the pipeline's processes."""
