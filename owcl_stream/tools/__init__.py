"""What the commands `doctor`, `bench`, `replay`, `demo` and `eval` do."""
