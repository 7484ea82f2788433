"""The ROS 2 bridge: each prediction as a `Classification` and a `Detection2DArray`."""
