"""One module a library, each in its best ordinary form.

A module offers `prepare(workload, device)`, which returns `fit(x, y, epochs)`, or None if the
library cannot do the job. `fit` trains from NumPy arrays, waits for the result, and returns a
function from rows to outputs.
"""
