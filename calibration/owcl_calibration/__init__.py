"""Export, training and evaluation. They need torch, and the `owcl` command starts them."""
