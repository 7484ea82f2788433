"""`owcl bench`: measuring the real pipeline against baselines and targets."""
