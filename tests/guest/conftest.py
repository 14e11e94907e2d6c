"""One guest serves all the tests, since a boot is slow.  A test that fails gets it replaced."""

import pytest
from harness import BUILD
from machine import Guest, missing_programs

FAILED = pytest.StashKey[bool]()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    if (yield).get_result().failed:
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
        running_guests.append(Guest(memory_mib=1024 if BUILD.name == "asan" else 384))
        running_guests[0].run("modprobe -a ublk_drv nbd loop")
    (guest,) = running_guests
    yield guest
    if request.node.stash.get(FAILED, False) or not guest.alive:
        print(guest.console()[-4000:])
        running_guests.pop().close()
        return
    for disk in list(guest.disks):
        guest.unplug(disk)
