"""The training data, and the scales that it gives to scored rows."""
