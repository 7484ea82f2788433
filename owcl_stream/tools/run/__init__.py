"""`owcl run`: checking its options, starting the pipeline, and writing its output."""
