"""Reading arrays from IDX, NumPy and MATLAB files."""
