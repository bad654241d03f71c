"""Loops generated from the terms, and compiled by llvmlite. It is imported on first use."""
