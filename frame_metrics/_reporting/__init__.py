"""Charts and reports. Their libraries are imported on first use."""
