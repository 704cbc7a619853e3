"""Dividing a kernel's work among workers."""

from typing import NamedTuple

from xnn_backends.compiler.builder import Builder, Index


class Share(NamedTuple):
    """One worker among those that divide a kernel."""

    worker: Index
    workers: Index

    def of(self, count: Index) -> tuple[Index, Index]:
        """This worker's part of range(count)."""
        return count * self.worker // self.workers, count * (self.worker + 1) // self.workers

    def across(self, b: Builder, most: int) -> tuple["Share", "Share"]:
        """Arrange the workers in up to `most` groups: this one's group, and its place within."""
        if most == 1 or isinstance(self.workers, int):
            return Share(0, 1), self
        groups = b.least(self.workers, most)
        group = self.worker % groups
        members = (self.workers - group + groups - 1) // groups
        return Share(group, groups), Share(self.worker // groups, members)
