"""Cameras and videos behind an HTTP address."""
