"""fio in a guest, writing a new pattern and reading it back, pass after pass."""

import contextlib

from block import Background, await_requests, fio_verify


@contextlib.contextmanager
def verified_load(guest, path, device):
    """On `path`, which is or lies on `device`.  Begins with requests under way, and fails if any
    request fails or any byte is wrong, up to the end of the pass during which the block ends."""
    one_pass = fio_verify(path, "8M", "--bs=4k --iodepth=32 --end_fsync=1", mark="$((++n))")
    load = Background(guest, f"until [ -e stop ]; do {one_pass}; done")
    await_requests(guest, device, 8)
    yield
    load.succeed()
