"""The ROS 2 bridge: each prediction as a `vision_msgs/Classification`."""
