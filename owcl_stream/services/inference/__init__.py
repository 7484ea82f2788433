"""The inference process: frames to predictions and sightings."""
