"""Reading arrays, data frames, dicts and lists."""
