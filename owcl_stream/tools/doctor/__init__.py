"""`owcl doctor`: one file for each part of a machine's set-up."""
