"""This package finds the segments where a model is worst, and the rules that name their rows."""
