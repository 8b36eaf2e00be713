"""Actions as methods, and payloads as attributes, all from what descriptors say."""
