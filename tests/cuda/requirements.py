"""What a test does on a machine that lacks what it needs."""

import os

import pytest


def lacking(need, reason):
    """Skip the test; or fail it, if XNN_TEST_REQUIRE names the `need`: "gpu" or "tools"."""
    if need in os.environ.get("XNN_TEST_REQUIRE", "").split(","):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)
