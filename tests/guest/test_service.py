"""The Debian package on a machine with systemd: one installation, and life after it.

The tests share the machine, and the last one powers it off.
"""

import re

import pytest
from block import Background
from debian_machine import Debian, assert_clean_ext4
from harness import MIB, SOURCE, run
from shipped import assert_hardened, debian_package, extract, qemu_disk_options, released_package
from verified_load import verified_load

pytestmark = pytest.mark.boot

UUID = "0b109d00-0000-4000-8000-000000000001"

# Writes a new pattern to the next of 64 places, and reads back what the place before was given.
VERIFIED_QEMU_WRITES = """
    rm -f stop
    (for ((n = 1; n < 64 || $(ls stop 2>/dev/null | wc -l) == 0; n++)); do
        echo "write -P $((n % 251)) $((n % 64))M 64k"
        ((n < 9)) || echo "read -P $(((n - 8) % 251)) $(((n - 8) % 64))M 64k"
        sleep 0.02
    done | stdbuf -oL qemu-io --image-opts "$disk" >qemu.log 2>&1; echo $? >qemu.status) &
    wait_until grep -qs 'read 65536' qemu.log"""


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    """Follows docs/install.md.  Disk 0 has data that /etc/fstab mounts; disk 1 is for QEMU."""
    with Debian(tmp_path_factory.mktemp("debian"), disk_count=2) as machine:
        machine.boot()
        machine.run(f"""
            echo 'start=1M, size=256M, name=data' | sfdisk --quiet --label gpt {machine.by_id(0)}
            udevadm settle
            mkdir -p seed /srv/data; echo precious >seed/file
            mkfs.ext4 -q -U {UUID} -L data -d seed {machine.by_id(0)}-part1
            echo 'UUID={UUID} /srv/data ext4 defaults 0 2' >>/etc/fstab""")
        machine.install()
        machine.run(f"""
            bioqctl init {machine.by_id(0)} >>/etc/bioqd.conf
            bioqctl init --via nbd {machine.by_id(1)} | sed 's/export DISK1/export vm/' \\
                >>/etc/bioqd.conf
            systemctl reload bioqd
            mount /srv/data""")
        assert machine.output("findmnt -no SOURCE /srv/data") == "/dev/ublkb0p1"
        yield machine


def test_the_packaged_daemon_is_hardened(tmp_path):
    assert_hardened(extract(debian_package(), tmp_path) / "usr/sbin/bioqd")


@pytest.mark.long
def test_lintian_has_no_complaint():
    (changes,) = debian_package().parent.glob("*.changes")
    done = run("lintian", "--fail-on=error,warning", changes, status=None)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr


@pytest.mark.long
def test_fstab_entry_is_mounted_through_the_export_at_boot(machine):
    machine.reboot()
    machine.assert_healthy()
    assert machine.output("findmnt -no SOURCE /srv/data") == "/dev/ublkb0p1"
    assert machine.output("cat /srv/data/file") == "precious"


def test_the_export_has_the_names_and_the_disk_is_hidden(machine):
    links = f"bioq/DISK0-part1 disk/by-uuid/{UUID} disk/by-label/data disk/by-partlabel/data"
    assert machine.output(f"cd /dev; realpath {links}").split() == ["/dev/ublkb0p1"] * 4
    assert machine.output("realpath /dev/bioq/DISK0") == "/dev/ublkb0"
    assert machine.output(f"lsblk -no TYPE,FSTYPE {machine.by_id(0)}") == "disk bioqd_backing"
    assert "DISK0" in machine.output("smartctl --info -T permissive /dev/bioq-backing/DISK0")


def test_security_score_is_the_one_in_the_manual(machine):
    verdict = machine.output("systemd-analyze security bioqd.service | tail -n 1")
    score = re.search(r"\d+\.\d \w+", verdict)[0]
    assert f"**{score}**" in (SOURCE / "docs/systemd.md").read_text()


def test_a_udev_rule_does_not_put_a_scheduler_back(machine):
    disk = f"/sys/block/$(basename $(realpath {machine.by_id(0)}))"
    machine.run(f"""
        modprobe bfq; mkdir -p /run/udev/rules.d
        echo 'SUBSYSTEM=="block", ATTR{{queue/rotational}}=="1", ATTR{{queue/scheduler}}="bfq"' \\
            >/run/udev/rules.d/99-bfq.rules
        udevadm control --reload; udevadm trigger --settle {disk} /dev/ublkb0 /dev/vda
        rm /run/udev/rules.d/99-bfq.rules; udevadm control --reload
        grep -qF '[bfq]' /sys/block/vda/queue/scheduler
        wait_until grep -qF '[none]' {disk}/queue/scheduler
        wait_until grep -qF '[none]' /sys/block/ublkb0/queue/scheduler
        wait_until grep -qx 1023 /sys/block/ublkb0/queue/nr_requests""", timeout=120)


def test_suspend_and_resume_under_load(machine):
    """pm_test makes the kernel turn back once it has frozen everything."""
    machine.run("""
        echo freezer >/sys/power/pm_test; echo 1 >/sys/module/suspend/parameters/pm_test_delay
        bioqctl set DISK0 max_iops=200""")
    with verified_load(machine, "/srv/data/load", "/dev/ublkb0"):
        reader = Background(machine, """
            until [ -e stop ]; do dd if=/dev/ublkb0 of=/dev/null iflag=direct count=400; done""")
        machine.run("systemctl start systemd-suspend.service; bioqctl set DISK0 max_iops=0")
        reader.succeed()
    assert machine.output("cd /sys/power/suspend_stats; cat success fail").split() == ["1", "0"]
    machine.run("! grep -rx 1 --include=cgroup.freeze /sys/fs/cgroup")


def wait_for_new_daemon(machine, old_pid):
    machine.run(f"""
        replaced() {{ systemctl -q is-active bioqd && [ ! -e /proc/{old_pid} ]; }}
        wait_until replaced""")


@pytest.mark.parametrize(
    "disturbance",
    [
        pytest.param("systemctl restart bioqd", id="restart", marks=pytest.mark.long),
        pytest.param("systemctl kill --kill-who=main --signal=KILL bioqd", id="kill"),
    ],
)
def test_verified_load_sees_no_error(machine, disturbance):
    mount = machine.output("grep /srv/data /proc/self/mountinfo")
    pid = machine.daemon_pid()
    with verified_load(machine, "/srv/data/load", "/dev/ublkb0"):
        machine.run(disturbance)
        wait_for_new_daemon(machine, pid)
    assert machine.output("grep /srv/data /proc/self/mountinfo") == mount


@pytest.mark.long
def test_upgrade_from_the_last_release_under_load(machine, tmp_path):
    def running_program():
        return machine.output(f"sha256sum </proc/{machine.daemon_pid()}/exe")

    current = running_program()
    machine.run("umount /srv/data; dpkg --remove bioqd")
    machine.install(released_package())
    machine.run("wait_until test -e /dev/bioq/DISK0-part1; udevadm settle")
    machine.run("mountpoint -q /srv/data || mount /srv/data")
    released = extract(released_package(), tmp_path) / "usr/sbin/bioqd"
    assert running_program()[:64] == run("sha256sum", released).stdout[:64]

    mount = machine.output("grep /srv/data /proc/self/mountinfo")
    assert "/dev/ublkb0p1" in mount
    pid = machine.daemon_pid()
    with verified_load(machine, "/srv/data/load", "/dev/ublkb0"):
        machine.install()
        wait_for_new_daemon(machine, pid)
    assert running_program() == current
    assert machine.output("grep /srv/data /proc/self/mountinfo") == mount
    assert machine.output("cat /srv/data/file") == "precious"


@pytest.mark.long
def test_qemu_defers_an_upgrade_and_survives_a_restart(machine):
    machine.run(f"disk={qemu_disk_options()}" + VERIFIED_QEMU_WRITES)
    pid = machine.daemon_pid()
    assert "not restarted, because NBD clients are connected to: vm" in machine.install()
    assert machine.daemon_pid() == pid

    log = machine.output("""
        systemctl restart bioqd
        lines=$(wc -l <qemu.log)
        went_on() { (($(wc -l <qemu.log) > lines + 40)) || test -s qemu.status; }
        wait_until went_on
        touch stop; wait_until test -s qemu.status; cat qemu.log""")
    assert machine.daemon_pid() != pid
    assert "fail" not in log, log
    assert machine.output("cat qemu.status") == "0"


@pytest.mark.long
def test_upgrade_with_a_bad_configuration_keeps_the_old_daemon(machine):
    pid = machine.daemon_pid()
    machine.run("echo 'wieght = 3' >>/etc/bioqd.conf")
    said = machine.install()
    machine.run("sed -i /wieght/d /etc/bioqd.conf")
    assert "wieght" in said and "not restarted, because /etc/bioqd.conf has a mistake" in said
    assert machine.daemon_pid() == pid


@pytest.mark.long
def test_watchdog_replaces_a_frozen_daemon(machine):
    machine.run("""
        mkdir /run/systemd/system/bioqd.service.d
        printf '[Service]\\nWatchdogSec=10\\n' >/run/systemd/system/bioqd.service.d/test.conf
        systemctl daemon-reload; systemctl restart bioqd""")
    pid = machine.daemon_pid()
    machine.run(f"kill -STOP {pid}; echo later >/srv/data/later; sync /srv/data/later")
    wait_for_new_daemon(machine, pid)
    assert "Watchdog timeout" in machine.journal()


def test_removal_is_refused_while_an_export_is_mounted(machine):
    pid = machine.daemon_pid()
    refusal = machine.run("dpkg --remove bioqd", status=1).stderr
    assert "these exports are in use: DISK0" in refusal
    assert machine.output("dpkg-query -Wf '${db:Status-Status}' bioqd") == "installed"
    assert machine.daemon_pid() == pid


def test_power_off_unmounts_and_then_stops_the_daemon(machine):
    machine.run("head -c 4M /dev/urandom >/srv/data/unsynced")
    console = machine.power_off()
    assert re.search(r"Unmounted.*srv-data.*Stopped \S*bioqd\.service", console, re.DOTALL), console
    assert_clean_ext4(machine.disks[0], offset_bytes=MIB)
