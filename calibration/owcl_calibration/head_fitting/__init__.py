"""Fitting the default head to an encoder: its coefficients, λ, and the similarity limits."""
