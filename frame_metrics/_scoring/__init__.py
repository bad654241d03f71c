"""This package turns a call's arguments into its scores."""
