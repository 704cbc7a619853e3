"""Training the trials of a plan, and keeping the files from which a run resumes."""
