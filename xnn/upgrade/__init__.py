"""All that knows of earlier releases. What they stored is brought to today's form on loading."""
