"""Finding segments, and the stored rules that name them."""
