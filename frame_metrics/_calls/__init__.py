"""This package holds the public calls, each in a module of its own."""
