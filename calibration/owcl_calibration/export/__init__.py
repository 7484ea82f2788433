"""Making a bundle from a model."""
