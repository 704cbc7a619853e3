"""From data and options to a `Problem`, its `Rows`, and the ways to hold some of them out."""
