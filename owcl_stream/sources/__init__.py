"""Frame sources, one file for each kind. Add a new kind to the table `_KINDS` in `spec.py`."""
