"""Each library's frames: resolve names, hand over columns, and build the result."""
