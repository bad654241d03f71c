"""This package turns keys into groups: it factorizes, bins, combines and matches them."""
