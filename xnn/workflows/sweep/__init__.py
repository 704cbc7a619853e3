"""Grid and random searches over the settings of a recipe."""
