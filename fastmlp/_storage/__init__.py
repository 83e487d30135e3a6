"""The stored form of a model: versioned dicts and arrays, in a file or a pickle."""
