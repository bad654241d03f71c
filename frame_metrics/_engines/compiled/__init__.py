"""This package writes loops and compiles them with llvmlite. It is imported on first use."""
