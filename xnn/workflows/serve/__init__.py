"""Using saved models: predicting, evaluating, and writing the answers."""
