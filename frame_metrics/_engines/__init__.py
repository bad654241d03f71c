"""This package holds the engines, which reduce rows to statistics and know no metric."""
