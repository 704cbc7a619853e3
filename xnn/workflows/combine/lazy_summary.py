"""A summary with one costly entry, which is computed only if it is read."""

from collections.abc import Callable, Iterator
from typing import Any


def _completing(method: Callable[..., Any]) -> Any:
    """A `method` of dict that sees every value, and so needs the missing one first."""

    def completed(self: "LazySummary", *arguments: Any) -> Any:
        for summary in (self, *arguments):
            if isinstance(summary, LazySummary):
                summary.complete()
        return method(self, *arguments)

    return completed


class LazySummary(dict[str, Any]):
    """A dict whose entry `key` comes from `compute` on first use.

    It is a real dict, since `json` takes no other mapping. Copies and pickles are plain ones.
    """

    def __init__(self, entries: dict[str, Any], key: str, compute: Callable[[], Any]) -> None:
        super().__init__(entries)
        self._key, self._placeholder = key, entries[key]
        self._compute: Callable[[], Any] | None = compute

    def complete(self) -> None:
        """Compute the entry, unless that has been done or a caller has replaced it."""
        if (compute := self._compute) and super().get(self._key, self) is self._placeholder:
            self[self._key] = compute()
        self._compute = None

    def __getitem__(self, key: str) -> Any:
        if key == self._key:
            self.complete()
        return super().__getitem__(key)

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401

    def __iter__(self) -> Iterator[str]:
        """With its own iterator, `dict(summary)` and `**summary` read through `__getitem__`."""
        return super().__iter__()

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    items, values = _completing(dict.items), _completing(dict.values)
    pop, popitem = _completing(dict.pop), _completing(dict.popitem)
    setdefault, __repr__ = _completing(dict.setdefault), _completing(dict.__repr__)
    __eq__, __ne__ = _completing(dict.__eq__), _completing(dict.__ne__)
