"""`owcl replay`: CORe50 through the real pipeline, with a simulated operator, and its report."""
