"""Engines reduce rows to statistics. They know reductions and never metric names."""
