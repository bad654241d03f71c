"""This package puts the training data in order of time, and finds the scales that it gives."""
