"""The three exercises, as thin recipes that return plain results."""
