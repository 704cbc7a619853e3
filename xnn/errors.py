"""The errors that xnn raises for mistakes a user can mend."""


class XnnError(ValueError):
    """A setting, an input or a file cannot be used. The message says why."""


class DivergenceError(XnnError):
    """Training produced numbers that are not finite."""


class NotFiniteError(XnnError):
    """An example's inputs or outputs are NaN or infinite."""


class OutOfMemoryError(XnnError):
    """The process could not get the memory that it needed, for the `cause` that is given."""

    def __str__(self) -> str:
        return f"not enough memory: allow more, or use smaller layers or less data. {self.args[0]}"


class DataWarning(UserWarning):
    """Some data was left out, or is unlike what the model has learnt from."""
