"""This package draws charts and writes reports. Their libraries are imported on first use."""
