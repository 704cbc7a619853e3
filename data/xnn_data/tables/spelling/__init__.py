"""How people write numbers, dates, durations and words."""
