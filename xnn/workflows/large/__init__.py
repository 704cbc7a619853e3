"""Tables that are too large for memory: a sample to plan on, and the other rows on disk."""
