"""Metrics as formulas of statistics. Nothing here sees a frame."""
