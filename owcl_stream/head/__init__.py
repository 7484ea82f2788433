"""The mathematics alone: no I/O, no clock and no global random state.

Shapes: N samples, D embedding size, M projected size, K classes.
"""
