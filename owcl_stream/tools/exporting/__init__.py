"""`owcl share --format`: writing what was taught as a data set, one file for each format."""
