"""Plain values: predictions, lessons, labels and errors."""
