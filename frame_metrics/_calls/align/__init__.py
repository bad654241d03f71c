"""This package lines forecasts up with their actuals."""
