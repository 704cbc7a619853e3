"""Training, predicting and evaluating on a user's own files."""
