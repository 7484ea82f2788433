"""`owcl bench`: the real pipeline against its peers and its targets."""
