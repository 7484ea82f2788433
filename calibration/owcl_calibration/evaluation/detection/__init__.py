"""Evaluation on data sets with boxes."""
