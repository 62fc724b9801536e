"""Changing a fitted tree: cutting it back, or splitting a node as the user says."""
