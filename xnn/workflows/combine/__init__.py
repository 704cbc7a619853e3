"""From finished trials to a model and its scores: by blending them, or by ranking them."""
