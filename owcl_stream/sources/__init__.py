"""Where frames come from: one file for each kind of source, behind `frame.Source`."""
