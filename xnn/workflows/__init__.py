"""Training, sweeping, predicting and evaluating: what the commands and Python both call."""
