"""The learner process: it stores lessons, fits heads to them, and keeps the inbox."""
