"""`owcl replay`: playing CORe50 through the real pipeline with a simulated operator."""
