"""bioqctl reads what blktrace and blkparse print today, recorded as the manual says."""

import json

from harness import BIOQCTL, KIB, MIB, run


def test_a_fresh_recording_gives_each_request_once(guest):
    disk = guest.plug(64 * MIB)
    guest.run(f"""
        mount -t debugfs debugfs /sys/kernel/debug
        mkfifo /run/events; blkparse -i - </run/events >$OUT/trace &
        blktrace -d {disk} -o - >/run/events & tracer=$!

        # Nothing tells when tracing has begun, but that a request shows.  Trims are not counted.
        traced() {{ blkdiscard --force --length 1M {disk}; grep -q ' Q ' $OUT/trace; }}
        wait_until traced
        for block in {{1..20}}; do
            dd if={disk} of=/dev/null bs=4K count=1 skip=$((block * 7919 % 16384)) iflag=direct
        done
        dd if=/dev/zero of={disk} bs=64K count=8 oflag=direct conv=fsync
        kill -TERM $tracer; wait
        rm /run/events; umount /sys/kernel/debug""")
    trace = guest.out / "trace"
    assert "Throughput (R/W)" in trace.read_text()

    (drive,) = json.loads(run(BIOQCTL, "--json", "replay", trace).stdout)["drives"]
    assert list(drive["results"]) == ["recorded", "fifo", "bioq", "adaptive"]
    expected = {"scattered_read": (20, 80 * KIB), "scattered_write": (8, 512 * KIB),
                "flush": (1, 0)}
    for result in drive["results"].values():
        (all_of,) = result["exports"]
        assert {kind: (all_of[kind]["requests"], all_of[kind]["bytes"])
                for kind in expected} == expected
