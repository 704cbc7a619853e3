"""Results for people. A section is a list of blocks, shown in a terminal, as HTML or as PDF."""
