"""fio in a guest, writing a new pattern and reading it back, pass after pass."""

import contextlib

from block import Background, fio_verify, sysfs


@contextlib.contextmanager
def verified_load(guest, path, device):
    """On `path`, which is or lies on `device`.  The block begins once fio is writing.  Fails if a
    request fails or a byte is wrong, up to the end of the pass during which the block ends."""
    writes = f"awk '{{ print $5 }}' {sysfs(device)}/stat"
    before = int(guest.output(writes))
    one_pass = fio_verify(path, "4M", "--bs=4k --iodepth=32 --end_fsync=1", mark="$((++n))")
    load = Background(guest, f"until [ -e stop ]; do {one_pass}; done")
    guest.run(f"""
        writing() {{ (($({writes}) > {before} + 100)) || test -e {load.folder}/status; }}
        wait_until writing""")
    yield
    load.succeed()
