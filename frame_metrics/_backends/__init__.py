"""This package resolves names, hands over columns and builds results for each frame library."""
