"""This package states metrics as formulas of statistics. Nothing in it sees a frame."""
