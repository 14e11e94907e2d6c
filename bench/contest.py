"""Runs the jobs under each contender.  As a program, it is the part of compare inside the guest."""

import contextlib
import json
import sys
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import benchlib

BEST_BFQ = "bfq-best"
KERNEL_SCHEDULERS = ["none", "mq-deadline", "kyber", "bfq", BEST_BFQ]
POLICIES = ["fifo", "bioq", "adaptive"]
WARM_UP_S = 3


@dataclass
class Contest:
    drive: str
    contenders: list[str]
    jobs: list[str]
    seconds: float
    runs: int
    may_write: bool = False
    ublk: bool = False
    ncq_depth: int | None = None  # None leaves it alone


@dataclass
class Result:
    """The figures of a job's user and of its bulk work; None where it has none."""
    job: str
    contender: str
    mean_ms: float | None
    p99_ms: float | None
    max_ms: float | None
    per_second: float | None
    bulk_mb_per_s: float | None


def only_reads(job: str) -> bool:
    return all({"--rw=read", "--rw=randread"} & set(options)
               for options in benchlib.load_job(job).values())


def sysfs_of(drive: str) -> Path:
    """The folder of the disk that is, or has, this block device."""
    folder = Path("/sys/class/block", Path(drive).resolve().name).resolve()
    return folder.parent if (folder / "partition").exists() else folder


@contextlib.contextmanager
def tuned(file: Path, value: str | int) -> Iterator[None]:
    """Sets a file of sysfs for a while.  A list of choices has the current one in brackets."""
    before = file.read_text().rpartition("[")[2].partition("]")[0]
    file.write_text(str(value))
    try:
        yield
    finally:
        file.write_text(before)


def obstacle(drive: str, contender: str) -> str | None:
    """Why the contender cannot run on this block device, if it cannot."""
    sysfs = sysfs_of(drive)
    try:
        with prepared(Contest(drive, [], [], 0, 0), contender):
            return None
    except FileNotFoundError as error:
        return f"{sysfs.name} has no {Path(error.filename).name}"
    except OSError as error:
        return f"the kernel refuses it for {sysfs.name}: {error.strerror}"


@contextlib.contextmanager
def prepared(contest: Contest, contender: str) -> Iterator[None]:
    """Gives a block device the contender's scheduler.  Under bioqd that is none."""
    sysfs = sysfs_of(contest.drive)
    scheduler = "none" if contender in POLICIES else contender.removesuffix("-best")
    depth = 1 if contender == BEST_BFQ else contest.ncq_depth
    with contextlib.ExitStack() as stack:
        if depth is not None:
            stack.enter_context(tuned(sysfs / "device/queue_depth", depth))
        if f"[{scheduler}]" not in (sysfs / "queue/scheduler").read_text():
            stack.enter_context(tuned(sysfs / "queue/scheduler", scheduler))
        yield


@contextlib.contextmanager
def target(contest: Contest, contender: str) -> Iterator[list[str]]:
    """fio's options for reaching the drive through the contender."""
    guard = [] if contest.may_write else ["--readonly"]
    settings = [f"policy={contender}", f"read_only={'no' if contest.may_write else 'yes'}"]
    with contextlib.ExitStack() as stack:
        if not contest.drive.startswith("emulated:"):
            stack.enter_context(prepared(contest, contender))
        if contender not in POLICIES:
            yield guard + benchlib.on_device(contest.drive)
            return
        daemon = stack.enter_context(benchlib.bioqd(contest.drive, *settings, ublk=contest.ublk))
        if contest.ublk:
            device = json.loads(daemon.ctl("--json", "devices"))["devices"][0]["device"]
            yield guard + benchlib.on_device(device)
        else:
            yield guard + benchlib.on_nbd(daemon.uri())


def run_once(contest: Contest, job: str, contender: str, seed: int) -> Result:
    idle_class: Sequence[str] = ["--prioclass=3"] if contender == BEST_BFQ else []
    with target(contest, contender) as options:
        sections = benchlib.run_job(job, options, contest.seconds,
                                    min(WARM_UP_S, contest.seconds), seed, idle_class)
    user = sections.pop("user", None)
    bulk = sum(each.mb_per_s for each in sections.values()) if sections else None
    if user is None:
        return Result(job, contender, None, None, None, None, bulk)
    return Result(job, contender, user.mean_ms, user.p99_ms, user.max_ms, user.per_second, bulk)


def run(contest: Contest) -> Iterator[Result]:
    for seed in range(1, contest.runs + 1):
        for job in contest.jobs:
            for contender in contest.contenders:
                yield run_once(contest, job, contender, seed)


def main() -> None:
    if not Path("/run/guest/agent").exists():
        sys.exit("this writes to a disk, and so runs only in the guest that bench/compare starts")
    benchlib.run("modprobe", "-a", "ublk_drv", "bfq", "kyber-iosched")
    benchlib.run("fio", "--version")  # a first start is slow, and would set the jobs apart
    for result in run(Contest(**json.loads(sys.argv[1]))):
        print(json.dumps(asdict(result)), flush=True)


if __name__ == "__main__":
    main()
