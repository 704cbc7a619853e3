"""The write-ups of the three exercises."""
