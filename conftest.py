"""Gives the tests, and the processes that they start, a cache of compiled code of their own."""

import tempfile

import pytest


def pytest_configure(config):
    folder = tempfile.TemporaryDirectory(prefix="xnn-cache-", ignore_cleanup_errors=True)
    config.add_cleanup(folder.cleanup)
    patch = pytest.MonkeyPatch()
    patch.setenv("XNN_CACHE_DIR", folder.name)
    config.add_cleanup(patch.undo)
