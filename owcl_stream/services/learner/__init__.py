"""The learner process: lessons to store to heads."""
