"""`owcl doctor`: one module for each part of a machine's setup."""
