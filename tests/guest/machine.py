"""A QEMU guest with a kernel that has ublk, nbd and BFQ: Debian's 6.12, or with BIOQ_KERNEL=newest
its newest.

It sees this machine's files as they were when it first read them, and its own writes go to memory.
Only `Guest.out` here, which is $OUT there, is shared.  There is no network but loopback.
The processor is emulated unless BIOQ_KVM=1.
"""

import contextlib
import itertools
import json
import os
import shlex
import shutil
import socket
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
KERNEL_SERIES = os.environ.get("BIOQ_KERNEL", "6.12")
KERNEL = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"),
              f"bioqd/kernel-{KERNEL_SERIES}")
BOOT_MODULES = "virtio_pci virtio_console 9pnet_virtio 9p overlay virtio_scsi sd_mod".split()
KERNEL_OPTIONS = (
    "console=ttyS0 loglevel=4 panic=-1 mitigations=off tsc=reliable no_timer_check "
    "cryptomgr.notests init_on_alloc=0 audit=0 apparmor=0 scsi_mod.scan=sync sysrq_always_enabled"
)
# Only a hang takes this long, however busy the machine.
PATIENCE_S = float(os.environ.get("BIOQ_GUEST_PATIENCE_S", 300))


def missing_programs():
    """What this machine lacks to start a guest; tools/packages/guest has it all."""
    path = os.environ["PATH"] + ":/usr/sbin:/sbin"
    programs = ["qemu-system-x86_64", "busybox", "cpio", "depmod", "unzstd", "apt-get"]
    return [program for program in programs if not shutil.which(program, path=path)]


def kernel():
    """The kernel for QEMU's -kernel, the folder of its modules, and its version."""
    subprocess.run([HERE / "fetch-kernel", KERNEL, KERNEL_SERIES], check=True)
    (modules,) = (KERNEL / "lib/modules").iterdir()
    return KERNEL / "vmlinux", modules, modules.name


def build_initramfs(folder):
    root = folder / "initramfs"
    (root / "bin").mkdir(parents=True)
    (root / "modules").mkdir()
    shutil.copy(shutil.which("busybox"), root / "bin")
    shutil.copy(HERE / "init", root)
    shutil.copy(HERE / "agent", root)

    version = kernel()[2]
    modprobe = ["/sbin/modprobe", "-d", KERNEL, "-S", version, "-a", "--show-depends"]
    words = subprocess.check_output(modprobe + BOOT_MODULES, text=True).split()
    for place, module in enumerate(dict.fromkeys(w for w in words if w.endswith(".ko"))):
        shutil.copy(module, root / f"modules/{place:02}.ko")

    archive = "find . | cpio --create --format=newc --quiet >../initramfs.cpio"
    subprocess.run(archive, shell=True, check=True, cwd=root)
    return folder / "initramfs.cpio"


@dataclass
class Disk:
    name: str  # QEMU's
    image: Path  # on this machine
    path: str  # in the guest: /dev/sda

    @property
    def kernel_name(self):
        return Path(self.path).name

    def __str__(self):
        return self.path


class Guest:
    def __init__(self, memory_mib=512, cpus=1, out=None, initramfs=None, qemu_options=""):
        self.folder = Path(tempfile.mkdtemp(prefix="bioqd-guest-"))
        self.out = Path(out or self.folder / "out").resolve()
        self.out.mkdir(exist_ok=True)
        self.memory_mib = memory_mib
        self.disks = []
        self._numbers = itertools.count()
        self._start_qemu(initramfs or build_initramfs(self.folder), cpus, qemu_options)
        self._monitor.readline()
        self.monitor("qmp_capabilities")
        self.run("true")

    def _start_qemu(self, initramfs, cpus, qemu_options):
        ours, theirs = zip(*(socket.socketpair() for _ in range(3)))
        self._agent, monitor, self.live_output = ours
        self._monitor = monitor.makefile("rw")
        fds = [end.fileno() for end in theirs]

        # A plain processor: emulating the vector and string instructions of newer ones is slow.
        kvm = os.environ.get("BIOQ_KVM") == "1"
        processor = "-accel kvm -cpu host" if kvm else "-accel tcg,thread=multi -cpu Nehalem"
        share = "-virtfs local,security_model=none,multidevs=remap"
        command = f"""qemu-system-x86_64 {processor} -smp {cpus} -m {self.memory_mib}M
            -nodefaults -nic none -display none -no-reboot -serial file:{self.folder}/console
            -kernel '{KERNEL}/vmlinux' -initrd {initramfs} -append '{KERNEL_OPTIONS}'
            {share},mount_tag=host,path=/,readonly=on
            {share},mount_tag=modules,path='{KERNEL}/lib/modules',readonly=on
            {share},mount_tag=out,path={shlex.quote(str(self.out))}
            -device virtio-scsi-pci -device virtio-serial-pci,max_ports=3
            -chardev socket,id=agent,fd={fds[0]} -device virtserialport,chardev=agent,nr=1
            -chardev socket,id=monitor,fd={fds[1]} -mon monitor,mode=control
            -chardev socket,id=output,fd={fds[2]} -device virtserialport,chardev=output,nr=2
            {qemu_options}"""
        dies_with_us = ["setpriv", "--pdeathsig", "KILL"]
        self.process = subprocess.Popen(
            dies_with_us + shlex.split(command), pass_fds=fds, stdin=subprocess.DEVNULL
        )
        for end in theirs:
            end.close()

    def run(self, script, status=0, timeout=PATIENCE_S):
        """Runs bash text as root under `set -eo pipefail`, in this process's current folder.

        Checks the exit status unless `status` is None.  The output loses its last newlines.
        What is started with & keeps running.  After a timeout the guest is dead.
        """
        self._agent.settimeout(timeout)
        answer = b""
        with contextlib.suppress(TimeoutError, ConnectionError):
            self._agent.sendall(f"cd {shlex.quote(self.workdir())}\n{script}\0".encode())
            while answer.count(b"\0") < 3 and (more := self._agent.recv(1 << 16)):
                answer += more
        if answer.count(b"\0") < 3:
            raise AssertionError(f"no answer from the guest to:\n{script}\n{self._last_words()}")
        code, out, err, _ = answer.decode(errors="replace").split("\0")
        assert status in (None, int(code)), f"{script}\nexit status {code}\n{out}\n{err}"
        return subprocess.CompletedProcess(script, int(code), out, err)

    def workdir(self):
        return os.getcwd()

    def output(self, script, **options):
        return self.run(script, **options).stdout

    def _last_words(self):
        """Ends the guest, and returns its console, with the stacks of the tasks that hung."""
        with contextlib.suppress(OSError, ValueError, subprocess.TimeoutExpired):
            for key in "9w":
                keys = [{"type": "qcode", "data": name} for name in ("alt", "sysrq", key)]
                self.monitor("send-key", keys=keys)
            self.process.wait(5)
        self.process.kill()
        self.process.wait()
        return self.console()[-20000:]

    def console(self):
        return (self.folder / "console").read_text(errors="replace")

    def monitor(self, command, **arguments):
        """A command of QEMU's machine protocol."""
        print(json.dumps({"execute": command, "arguments": arguments}), file=self._monitor)
        self._monitor.flush()
        while "event" in (reply := json.loads(self._monitor.readline())):
            pass
        assert "error" not in reply, reply
        return reply["return"]

    def plug(self, size=None, image=None, sector_bytes=512, direct=False, **properties):
        """Adds a rotational SCSI disk: a new sparse one of `size`, or the file `image`.

        An image that is a socket is taken for an NBD server.
        An image keeps its serial number when plugged again.  `properties` are scsi-hd's.
        """
        number = next(self._numbers)
        name = f"disk{number}"
        if image is None:
            image = self.folder / f"{name}.img"
            image.touch()
            os.truncate(image, size)
        image = Path(image).resolve()
        file = {"driver": "file", "filename": str(image), "locking": "off", "discard": "unmap"}
        cache = {"direct": direct, "no-flush": not direct}
        file |= {"cache": cache, "aio": "native" if direct else "threads", "node-name": name}
        if image.is_socket():
            server = {"type": "unix", "path": str(image)}
            file = {"driver": "nbd", "server": server, "node-name": name}
        self.monitor("blockdev-add", **file)

        inode = image.stat().st_ino
        target = number % 256
        device = {"driver": "scsi-hd", "id": name, "drive": name, "scsi-id": target}
        device |= {"serial": f"GUEST{inode}", "wwn": 5 << 60 | inode, "rotation_rate": 7200}
        device |= {"logical_block_size": sector_bytes, "physical_block_size": sector_bytes}
        self.monitor("device_add", **device | properties)
        found = self.output(f"""
            found() {{ set -- /sys/bus/scsi/devices/*:0:{target}:0/block/*; disk=${{1##*/}}
                       [ -b "/dev/$disk" ] && : <"/dev/$disk"; }}
            wait_until found; echo "/dev/$disk" """)
        self.disks.append(Disk(name, image, found))
        return self.disks[-1]

    def unplug(self, disk):
        """Pulls the disk out, without warning."""
        self.disks.remove(disk)
        self.monitor("device_del", id=disk.name)
        self.run(f"wait_until test ! -e /sys/block/{disk.kernel_name}")

    @property
    def alive(self):
        return self.process.poll() is None

    def close(self):
        self.process.kill()
        self.process.wait()
        for channel in (self._agent, self._monitor, self.live_output):
            with contextlib.suppress(OSError):
                channel.close()
        shutil.rmtree(self.folder)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
