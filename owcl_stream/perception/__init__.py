"""From a frame to its prediction: finder, encoder, tracker, and the pipeline that joins them."""
