"""Gives every test a time limit, so that a hang fails one test and stalls nothing."""

import os

import pytest

# ThreadSanitizer would otherwise wait a second at each exit.
os.environ.setdefault("TSAN_OPTIONS", "atexit_sleep_ms=0")

LONG_LIMIT_S = 3600
GUEST_LIMIT_S = 600


def pytest_collection_modifyitems(items):
    """Other tests have the limit in pytest.ini, unless they are marked with their own."""
    for item in items:
        if item.get_closest_marker("long"):
            item.add_marker(pytest.mark.timeout(LONG_LIMIT_S))
        elif item.path.parent.name == "guest":
            item.add_marker(pytest.mark.timeout(GUEST_LIMIT_S))
