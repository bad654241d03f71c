"""Keys and the groups that they make: coding, bins, windows, merging and aligning."""
