"""The kernel's NBD client, which takes only simple replies and ignores block sizes."""

import tls_files
from guest_daemon import GuestDaemon
from harness import MIB

DISCONNECT = "trap 'nbd-client -d /dev/nbd0' EXIT"


def test_large_and_unaligned_requests_over_four_connections(guest):
    disk = guest.plug(64 * MIB, sector_bytes=4096)
    with GuestDaemon.for_drive(guest, disk, "buffer_limit=8M", ublk=False) as daemon:
        guest.run(f"""
            nbd-client -unix {daemon.socket} -name default -connections 4 /dev/nbd0; {DISCONNECT}
            echo 32768 >/sys/block/nbd0/queue/max_sectors_kb
            head -c 16M /dev/urandom >/run/data
            dd if=/run/data of=/dev/nbd0 bs=16M seek=512 oflag=direct,seek_bytes conv=fsync
            dd if=/dev/nbd0 bs=16M count=1 skip=512 iflag=direct,skip_bytes | cmp - /run/data
            mv /run/data $OUT/written""")
    written = (guest.out / "written").read_bytes()
    landed = disk.image.read_bytes()[:len(written) + 1024] == bytes(512) + written + bytes(512)
    assert landed


def test_over_tls(guest):
    keys = guest.out / "keys"
    authority = tls_files.make_authority(guest.out / "authority")
    tls_files.make_server(keys, authority)
    tls_files.make_client(keys, authority, "web")
    with GuestDaemon.for_config(guest, f"""tls_certificates = {keys}
[drive disk]
path = emulated:ssd,size=8M
[export www]
drive = disk
socket = 127.0.0.1:10809
allow = web
"""):
        guest.run(f"""
            nbd-client 127.0.0.1 -name www /dev/nbd0 -tlshostname localhost \\
                -cacertfile {keys}/ca-cert.pem -certfile {keys}/client-cert.pem \\
                -keyfile {keys}/client-key.pem >/dev/null; {DISCONNECT}
            head -c 2M /dev/urandom >/run/data
            dd if=/run/data of=/dev/nbd0 bs=1M oflag=direct
            dd if=/dev/nbd0 bs=1M count=2 iflag=direct | cmp - /run/data
            rm /run/data""")
