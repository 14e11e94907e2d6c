"""One guest serves all the tests, since a boot is slow.  A test that fails gets it replaced."""

import os

import pytest
from machine import HERE, PATIENCE_S, Guest, missing_programs

IN_CI = os.environ.get("CI") == "true"
FAILED = pytest.StashKey[bool]()


def pytest_collection_modifyitems(items):
    """The guest's own limit comes first, since it shows what hung."""
    for item in items:
        if item.path.parent == HERE and not item.get_closest_marker("timeout"):
            item.add_marker(pytest.mark.timeout(6 * PATIENCE_S))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if report.skipped and IN_CI:
        report.outcome = "failed"
        report.longrepr = f"a guest test may not be skipped in CI: {report.longrepr}"
    if report.failed:
        item.stash[FAILED] = True


@pytest.fixture(scope="session", autouse=True)
def programs():
    if missing := missing_programs():
        pytest.skip(f"needs {', '.join(missing)}: run tools/install-packages guest")


@pytest.fixture(scope="session")
def running_guests():
    guests = []
    yield guests
    for guest in guests:
        guest.close()


@pytest.fixture
def guest(request, running_guests):
    """The shared guest.  Leave nothing mounted or running in it; its disks are unplugged."""
    if not running_guests:
        running_guests.append(Guest(memory_mib=384))
        running_guests[0].run("modprobe -a ublk_drv nbd loop")
    (guest,) = running_guests
    yield guest
    if request.node.stash.get(FAILED, False) or not guest.alive:
        print(guest.console()[-4000:])
        running_guests.pop().close()
        return
    for disk in list(guest.disks):
        guest.unplug(disk)
