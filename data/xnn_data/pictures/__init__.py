"""Reading pictures from files, lists and arrays."""
