"""The kinds of column, and how each turns its cells into numbers."""
