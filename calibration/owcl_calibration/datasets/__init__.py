"""Labelled data sets, one file for each layout. `layouts.load` chooses among them."""
