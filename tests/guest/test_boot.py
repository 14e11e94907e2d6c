"""Boots and shutdowns with bioqd under md, LVM and btrfs, and with things going wrong."""

import re

import pytest
from debian_machine import Debian, assert_clean_ext4
from harness import run
from shipped import make, unpack

pytestmark = [pytest.mark.boot, pytest.mark.long]

LVM_FILTER = 'global_filter = [ "r|^/dev/bioq-backing/|" ]'
MEMBERS = "ls /sys/block/md*/slaves"

EVERY_KIND = """
[daemon]
nbd = /run/bioqd/nbd, 127.0.0.1:10809
tls_psk = /etc/keys.psk
metrics = 127.0.0.1:9810
group = disk
[drive image]
path = /srv/images/disk
[export image]
drive = image
via = ublk
[drive far]
path = nbd://127.0.0.1:10810
[export far]
drive = far
socket = /run/bioqd/own
owner = nobody
[drive model]
path = emulated:nearline
[export model]
drive = model
allow = web
"""

# Stands for the network and the server beyond it: both come late, and go early.
LATE_NETWORK = """
[Unit]
Wants=network.target
Before=network.target network-online.target
[Service]
Type=forking
ExecStartPre=sleep 15
ExecStart=qemu-nbd --fork --persistent --bind=127.0.0.1 --port=10810 -x far -f raw {disk}
KillSignal=SIGKILL
SuccessExitStatus=SIGKILL
[Install]
WantedBy=network-online.target
"""


@pytest.fixture
def machine(tmp_path):
    with Debian(tmp_path, disk_count=4) as machine:
        machine.boot()
        machine.install()
        yield machine


def fill(machine, mount_point):
    machine.run(f"""
        head -c 4M /dev/urandom >{mount_point}/file
        sha256sum {mount_point}/file >>/root/sums""")


def assert_intact(machine):
    machine.assert_healthy()
    machine.run("sha256sum --check /root/sums")


def test_array_with_lvm_moves_behind_bioqd_and_back(machine):
    """Follows docs/layers.md.  One member is a whole disk and the other a partition."""
    disks = f"{machine.by_id(0)} {machine.by_id(1)}"
    machine.run(f"""
        echo , | sfdisk --quiet {machine.by_id(1)}; udevadm settle
        mdadm --create /dev/md0 --run --level=1 --raid-devices=2 --size=200M {disks}-part1
        mdadm --wait /dev/md0 || true
        mdadm --detail --scan >>/etc/mdadm/mdadm.conf
        vgcreate tank /dev/md0; lvcreate --yes --size 100M --name data tank
        mkfs.ext4 -q /dev/tank/data; mkdir /srv/data
        echo "UUID=$(blkid -o value -s UUID /dev/tank/data) /srv/data ext4 nofail" >>/etc/fstab
        mount /srv/data""")
    fill(machine, "/srv/data")

    notes = machine.run(f"bioqctl init {disks} >>/etc/bioqd.conf").stderr
    assert "is mounted at /srv/data" in notes and "is in use by tank-data" in notes
    assert notes.count("is a member of the md array guest:0") == 2
    machine.run("""
        umount /srv/data; vgchange --activate n tank; mdadm --stop /dev/md0
        systemctl reload bioqd
        vgchange --activate y tank; mount /srv/data""")
    assert machine.output(f"{MEMBERS} | grep -c ublkb") == "2"
    machine.update_initramfs()

    # Nothing takes the array apart at shutdown, so its last writes come after systemd's final kill.
    machine.run("systemctl mask blk-availability")
    machine.reboot()
    machine.run("wait_until mountpoint -q /srv/data")
    assert machine.output(f"{MEMBERS} | grep -c ublkb") == "2"
    assert_intact(machine)
    machine.run("""
        lvcreate --yes --size 50M --name byhand tank; mkfs.ext4 -q /dev/tank/byhand
        mount /dev/tank/byhand /mnt""")
    fill(machine, "/mnt")
    assert "bioqd.service" not in machine.power_off()

    machine.boot()
    machine.run("""
        wait_until mountpoint -q /srv/data; wait_until test -e /dev/tank/byhand
        ! dumpe2fs -h /dev/tank/byhand | grep needs_recovery || exit 1
        e2fsck -fn /dev/tank/byhand; mount /dev/tank/byhand /mnt""")
    assert "[UU]" in machine.output("cat /proc/mdstat")
    assert "not clean" not in machine.output("dmesg")
    assert_intact(machine)

    machine.run("""
        umount /srv/data /mnt; vgchange --activate n tank; mdadm --stop /dev/md0
        : >/etc/bioqd.conf; systemctl reload bioqd
        vgchange --activate y tank
        mount /srv/data; mount /dev/tank/byhand /mnt""")
    assert machine.output(f"{MEMBERS} | grep -c ^sd") == "2"
    assert "[UU]" in machine.output("cat /proc/mdstat")
    assert_intact(machine)


def test_nothing_takes_the_disks_when_bioqd_cannot_start(machine):
    array, volume, left, right = (machine.by_id(number) for number in range(4))
    machine.run(f"""
        mdadm --create /dev/md0 --run --force --level=1 --raid-devices=1 {array}
        udevadm settle; mdadm --stop /dev/md0
        vgcreate tank {volume}; lvcreate --yes --size 50M --name data tank
        vgchange --activate n tank
        mkfs.btrfs -q -L pool -d raid1 {left} {right}; mount {left} /mnt""")
    fill(machine, "/mnt")
    notes = machine.run(f"""
        umount /mnt
        echo 'LABEL=pool /mnt btrfs nofail,x-systemd.device-timeout=1' >>/etc/fstab
        bioqctl init {array} {volume} {left} {right} >>/etc/bioqd.conf
        echo 'wieght = 3' >>/etc/bioqd.conf
        sed -i '/^devices {{/a {LVM_FILTER}' /etc/lvm/lvm.conf""").stderr
    assert "global_filter" in notes
    machine.update_initramfs()

    machine.reboot()
    assert machine.output("systemctl show -p NRestarts -p ExecMainStatus bioqd").split() == [
        "NRestarts=0",
        "ExecMainStatus=78",
    ]
    assert "wieght" in machine.journal()
    hidden = machine.output(f"lsblk -rno FSTYPE,MOUNTPOINT {array} {volume} {left} {right}")
    assert hidden.split() == ["bioqd_backing"] * 4
    machine.run("test ! -e /dev/disk/by-label/pool; bioqctl status && exit 1 || true")

    machine.run("""
        sed -i /wieght/d /etc/bioqd.conf; systemctl restart bioqd
        wait_until test -e /dev/tank/data; mountpoint -q /mnt || mount /mnt""")
    assert machine.output(MEMBERS).startswith("ublkb")
    assert machine.output("ls /sys/fs/btrfs/*/devices | grep -c ublkb") == "2"
    volumes = machine.run("pvs --noheadings -o pv_name")
    assert volumes.stdout.strip().startswith("/dev/ublkb") and not volumes.stderr
    machine.run("sha256sum --check /root/sums")


def test_stopped_daemon_absent_drive_and_removal(machine):
    machine.run(f"""
        mkfs.ext4 -q -L first {machine.by_id(0)}; mkfs.ext4 -q -L second {machine.by_id(1)}
        echo , | sfdisk --quiet {machine.by_id(2)}; udevadm settle
        mkfs.ext4 -q -L third {machine.by_id(2)}-part1
        bioqctl init {' '.join(machine.by_id(number) for number in range(3))} >>/etc/bioqd.conf
        systemctl reload bioqd; mkdir /srv/first /srv/second
        echo 'LABEL=first /srv/first ext4 nofail' >>/etc/fstab
        echo 'LABEL=second /srv/second ext4 nofail' >>/etc/fstab
        mount /dev/bioq/DISK0 /srv/first""")
    assert "cannot be behind bioqd" in machine.run("bioqctl init /dev/vda", status=1).stderr
    fill(machine, "/srv/first")
    machine.run("systemctl stop bioqd")
    assert "paused used" in machine.output("bioqctl devices")
    machine.power_off()
    assert_clean_ext4(machine.disks[0])

    machine.boot(absent=[1])
    machine.run("wait_until mountpoint -q /srv/first")
    assert_intact(machine)
    assert machine.by_id(1) in machine.journal()
    machine.plug(1)
    machine.run("wait_until mountpoint -q /srv/second")
    assert machine.output("findmnt -no SOURCE /srv/second").startswith("/dev/ublkb")

    # The daemon cannot be started again: the shutdown must still end.
    machine.run("""
        echo more >/srv/first/more; sync
        systemctl stop bioqd; echo 'wieght = 3' >>/etc/bioqd.conf""")
    machine.power_off(tolerate=["I/O error"])

    machine.boot()
    machine.run("""
        sed -i /wieght/d /etc/bioqd.conf; systemctl restart bioqd
        wait_until mountpoint -q /srv/first; wait_until mountpoint -q /srv/second
        sha256sum --check /root/sums; umount /srv/first /srv/second""")
    machine.run("dpkg --remove bioqd")
    assert machine.output("realpath /dev/disk/by-label/third").startswith("/dev/sd")
    machine.run("test ! -e /dev/ublkb0; test ! -e /dev/bioq-backing")
    machine.install()
    assert machine.output("realpath /dev/disk/by-label/third").startswith("/dev/ublkb")


def test_confined_daemon_serves_every_kind_of_drive_and_socket(machine):
    """The image is on a file system that is mounted after bioqd starts, and unmounted before."""
    machine.run(f"""
        mkfs.ext4 -q -L images {machine.by_id(0)}; mkdir /srv/images /srv/inner
        echo 'LABEL=images /srv/images ext4 defaults' >>/etc/fstab
        echo 'LABEL=inner /srv/inner ext4 nofail' >>/etc/fstab
        mount /srv/images; mkfs.ext4 -q -L inner /srv/images/disk 64M
        chown nobody /srv/images/disk; chmod 600 /srv/images/disk
        echo "web:$(od -An -N16 -tx1 /dev/urandom | tr -d ' ')" >/etc/keys.psk""")
    machine.run(f"cat >/etc/bioqd.conf <<END\n{EVERY_KIND}END")
    machine.reboot()
    machine.run("wait_until mountpoint -q /srv/inner")
    fill(machine, "/srv/inner")
    assert machine.output("stat -c %G /run/bioqd/control") == "disk"

    machine.run("""
        truncate -s 8M far; qemu-nbd --fork --persistent --bind=127.0.0.1 --port=10810 -f raw far
        works() { "$@" -c 'write -P 7 0 64k' -c 'read -P 7 0 64k'; }
        wait_until works setpriv --reuid=nobody qemu-io -f raw 'nbd+unix:///?socket=/run/bioqd/own'
        works qemu-io --object tls-creds-psk,id=tls,endpoint=client,dir=/etc,username=web \\
            --image-opts driver=nbd,host=127.0.0.1,export=model,tls-creds=tls""")
    metrics = machine.output("""
        exec 3<>/dev/tcp/127.0.0.1/9810; printf 'GET /metrics HTTP/1.0\\r\\n\\r\\n' >&3; cat <&3""")
    assert 'export="model"' in metrics
    assert "not permitted" not in machine.journal()
    assert_intact(machine)

    machine.power_off()
    assert_clean_ext4(machine.disks[0])
    inner = machine.out / "inner.img"
    run("/sbin/debugfs", "-R", f"dump disk {inner}", machine.disks[0])
    assert_clean_ext4(inner)


def test_a_remote_drive_is_mounted_after_the_network_and_unmounted_before(machine):
    """Follows docs/systemd.md."""
    notes = machine.run(f"""
        mkfs.ext4 -q {machine.by_id(0)}; mkdir /srv/far
        echo '{LATE_NETWORK.format(disk=machine.by_id(0))}' >/etc/systemd/system/late.service
        systemctl enable late
        bioqctl init nbd://127.0.0.1:10810/far >>/etc/bioqd.conf
        echo '/dev/bioq/far /srv/far ext4 _netdev 0 2' >>/etc/fstab""").stderr
    assert "_netdev" in notes
    machine.reboot()
    machine.assert_healthy()
    assert machine.output("findmnt -no SOURCE /srv/far") == "/dev/ublkb0"

    machine.run("echo precious >/srv/far/unsynced")
    console = machine.power_off()
    assert re.search(r"Unmounted.*srv-far.*Stopped \S*bioqd\.service", console, re.DOTALL), console
    assert_clean_ext4(machine.disks[0])
    assert run("/sbin/debugfs", "-R", "cat unsynced", machine.disks[0]).stdout == "precious\n"


def test_make_install_takes_a_mounted_disk_and_gives_it_back(tmp_path):
    """Follows docs/install.md, without the package."""
    with Debian(tmp_path, disk_count=1) as machine:
        sources = unpack(tmp_path)
        run("./configure", "--sysconfdir=/etc", "CFLAGS=-O0", cwd=sources)
        make(sources, "install", f"DESTDIR={machine.out}/installed")
        machine.boot()
        machine.run(f"""
            cp -r $OUT/installed/. /; systemctl enable --now bioqd
            echo , | sfdisk --quiet {machine.by_id(0)}; udevadm settle
            mkfs.ext4 -q -L data {machine.by_id(0)}-part1; mkdir /srv/data
            echo 'LABEL=data /srv/data ext4 defaults' >>/etc/fstab; mount /srv/data""")
        fill(machine, "/srv/data")
        source = "findmnt -no SOURCE /srv/data"

        machine.run("bioqctl init /dev/sda >>/etc/bioqd.conf; systemctl reload bioqd", status=1)
        assert machine.output(source) == "/dev/sda1"
        assert "in use" in machine.journal()
        machine.reboot()
        assert machine.output(source) == "/dev/ublkb0p1"
        assert_intact(machine)

        machine.run("umount /srv/data; : >/etc/bioqd.conf; systemctl reload bioqd; mount /srv/data")
        assert machine.output(source) == "/dev/sda1"
        assert_intact(machine)
