"""What the benchmarks share: starting servers, running fio, and printing figures."""

import argparse
import configparser
import contextlib
import json
import os
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

SOURCE = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("BIOQ_BUILD", SOURCE / "build/release")).resolve()
BIOQD = BUILD / "daemon/bioqd"
BIOQCTL = BUILD / "ctl/bioqctl"
KIB, MIB, GIB = (1 << shift for shift in (10, 20, 30))
PATIENCE_S = 60

Word = str | Path | int | float

# However a benchmark is ended, it stops its servers, removes its files and restores its disk.
for ending in signal.SIGTERM, signal.SIGHUP:
    if signal.getsignal(ending) == signal.SIG_DFL:
        signal.signal(ending, signal.default_int_handler)


def parser(description: str | None, seconds: float) -> argparse.ArgumentParser:
    """A benchmark's command line, with the --seconds that all of them take."""
    made = argparse.ArgumentParser(description=description,
                                   formatter_class=argparse.RawDescriptionHelpFormatter)
    made.add_argument("--seconds", type=float, default=seconds,
                      help="length of each measurement (default: %(default)s)")
    return made


def one_of(names: Collection[str]) -> Callable[[str], str]:
    """An argument's type.  argparse's own `choices` refuses an empty list."""
    def check(text: str) -> str:
        if text not in names:
            raise argparse.ArgumentTypeError(f"{text!r} is not one of {', '.join(names)}")
        return text
    return check


def progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def run(*command: Word) -> str:
    """The command's output.  Ends the benchmark if it fails."""
    words = [str(word) for word in command]
    try:
        done = subprocess.run(words, capture_output=True, text=True)
    except FileNotFoundError:
        sys.exit(missing(words[0]))
    if done.returncode != 0:
        sys.exit(f"{' '.join(words)}: exit status {done.returncode}\n{done.stderr}{done.stdout}")
    return done.stdout


def missing(program: str) -> str:
    return f"{program} is missing; run: tools/install-packages build bench && tools/build release"


def timed(*command: Word) -> float:
    """The seconds that the command takes."""
    start = time.perf_counter()
    run(*command)
    return time.perf_counter() - start


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        if time.monotonic() > deadline:
            sys.exit(f"gave up waiting for {what}")
        time.sleep(0.002)


@contextlib.contextmanager
def scratch(parent: str | Path | None = None) -> Iterator[Path]:
    """A folder that is removed afterwards; scratch("/dev/shm") is in memory."""
    with tempfile.TemporaryDirectory(prefix="bioq-bench-", dir=parent) as name:
        yield Path(name)


def filled_file(path: Path, size_bytes: int) -> Path:
    """A file of random bytes, all allocated and on the disk."""
    block = os.urandom(MIB)
    with open(path, "wb") as file:
        for _ in range(size_bytes // MIB):
            file.write(block)
        file.flush()
        os.fsync(file.fileno())
    return path


@contextlib.contextmanager
def server(*command: Word, ready: Path | int) -> Iterator["subprocess.Popen[bytes]"]:
    """Runs a program, from when `ready` (a Unix socket, or a port on loopback) takes calls."""
    words = [str(word) for word in command]

    def answers() -> bool:
        if process.poll() is not None:
            log.seek(0)
            sys.exit(f"{words[0]} did not start:\n{log.read().decode(errors='replace')}")
        with socket.socket(socket.AF_UNIX if isinstance(ready, Path) else socket.AF_INET) as probe:
            return not probe.connect_ex(str(ready) if isinstance(ready, Path)
                                        else ("127.0.0.1", ready))

    with tempfile.TemporaryFile() as log:
        try:
            process = subprocess.Popen(words, stdout=log, stderr=log)
        except FileNotFoundError:
            sys.exit(missing(words[0]))
        try:
            wait_until(answers, words[0])
            yield process
        finally:
            process.terminate()
            process.wait()


def cpu_seconds(pid: int) -> float:
    """User and system time so far, of all the process's threads."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def resident_bytes(pid: int) -> int:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


@dataclass
class Bioqd:
    """A running daemon, whose sockets are in `folder`."""
    folder: Path
    pid: int

    def uri(self, export: str = "") -> str:
        return f"nbd+unix:///{export}?socket={self.folder}/nbd"

    def ctl(self, *arguments: Word) -> str:
        return run(BIOQCTL, "--control", self.folder / "control", *arguments)


def when_ready(daemon: Bioqd) -> Bioqd:
    """The control socket is there before a ublk device, but answers only after it."""
    daemon.ctl("status")
    return daemon


@contextlib.contextmanager
def bioqd(drive: Word, *settings: str, ublk: bool = False) -> Iterator[Bioqd]:
    """bioqd on one drive; each setting is KEY=VALUE."""
    with scratch() as folder:
        via: list[Word] = ["--ublk"] if ublk else ["--nbd", folder / "nbd"]
        with server(BIOQD, "--drive", drive, *via, "--control", folder / "control",
                    *(f"--set={setting}" for setting in settings),
                    ready=folder / "control") as process:
            yield when_ready(Bioqd(folder, process.pid))


@contextlib.contextmanager
def bioqd_from_config(sections: str) -> Iterator[Bioqd]:
    """`sections` goes on from a [daemon] section with the two sockets, in folder/bioqd.conf."""
    with scratch() as folder:
        config = folder / "bioqd.conf"
        config.write_text(f"[daemon]\ncontrol = {folder}/control\nnbd = {folder}/nbd\n{sections}")
        with server(BIOQD, "--config", config, ready=folder / "control") as process:
            yield when_ready(Bioqd(folder, process.pid))


@dataclass
class FioResult:
    requests: int
    per_second: float
    mb_per_s: float  # of 10^6 bytes, as drives are sold
    mean_ms: float
    p99_ms: float
    max_ms: float


def load_job(name: str) -> dict[str, list[str]]:
    """The sections of bench/jobs/NAME.fio, each as fio's options."""
    file = configparser.ConfigParser(interpolation=None, default_section="global")
    file.read_string((SOURCE / f"bench/jobs/{name}.fio").read_text())
    return {section: [f"--{key}={value}" for key, value in file[section].items()]
            for section in file.sections()}


def on_nbd(uri: str) -> list[str]:
    return ["--ioengine=nbd", f"--uri={uri}"]


def on_device(path: Word) -> list[str]:
    escaped = str(path).replace(":", "\\:")
    return ["--ioengine=libaio", "--direct=1", "--allow_file_create=0", f"--filename={escaped}"]


def read_fio_result(report: str) -> FioResult:
    job = json.loads(report[report.index("{"):])["jobs"][0]
    side = max((job[op] for op in ("read", "write", "trim")), key=lambda s: int(s["total_ios"]))
    latency = side["lat_ns"]
    if latency["N"] == 0:
        return FioResult(0, 0, 0, *[float("inf")] * 3)
    p99_ns = min(latency["percentile"]["99.000000"], latency["max"])
    return FioResult(side["total_ios"], side["iops"], side["bw_bytes"] / 1e6,
                     latency["mean"] / 1e6, p99_ns / 1e6, latency["max"] / 1e6)


def fio_together(jobs: Mapping[str, Sequence[str]], seconds: float | None,
                 warm_up_s: float = 0, seed: int = 1) -> dict[str, FioResult]:
    """Runs the jobs at once, for `seconds` or else to their end.

    Each is a program of its own, because BFQ merges the queues of one program's children.
    """
    common = ["--output-format=json", "--eta=never", "--group_reporting", "--lat_percentiles=1",
              "--norandommap", f"--ramp_time={round(warm_up_s * 1000)}ms"]
    if seconds is not None:
        common += ["--time_based", f"--runtime={round(seconds * 1000)}ms"]
    results = {}
    with contextlib.ExitStack() as stack:
        programs = {}
        for index, (name, options) in enumerate(jobs.items()):
            words = ["fio", f"--name={name}", *common, f"--randseed={seed * 100 + index}", *options]
            try:
                programs[name] = stack.enter_context(subprocess.Popen(
                    words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True))
            except FileNotFoundError:
                sys.exit(missing("fio"))
            stack.callback(programs[name].terminate)
        for name, program in programs.items():
            report = program.communicate()[0]
            if program.returncode != 0:
                sys.exit(f"fio job {name} failed:\n{report.partition('{')[0]}")
            results[name] = read_fio_result(report)
    return results


def fio(options: Sequence[str], seconds: float | None, warm_up_s: float = 0) -> FioResult:
    return fio_together({"job": options}, seconds, warm_up_s)["job"]


def run_job(name: str, target: Sequence[str], seconds: float | None, warm_up_s: float = 0,
            seed: int = 1, bulk_options: Sequence[str] = ()) -> dict[str, FioResult]:
    """Runs bench/jobs/NAME.fio on a target, which is on_nbd() or on_device()."""
    jobs = {section: [*target, *options, *(bulk_options if section != "user" else ())]
            for section, options in load_job(name).items()}
    if "user" in jobs and len(jobs) > 1:
        # A starved job would notice late that its warm-up is over, and outlast the others.
        jobs["user"] += ["--ramp_time=0", f"--startdelay={round(warm_up_s * 1000)}ms"]
    return fio_together(jobs, seconds, warm_up_s, seed)


def emulated(model: str) -> str:
    """A drive with a disk's timing that keeps no data, so that it can be written without end."""
    return f"emulated:{model},keep_data=no"


def flood(target: Path | str, operation: str, seconds: float, connections: int = 1) -> int:
    """How many random 4 KiB requests ("read" or "write") the server at a socket or URI answers."""
    uri = f"nbd+unix:///?socket={target}" if isinstance(target, Path) else target
    with ThreadPoolExecutor(connections) as pool:
        clients = [pool.submit(run, BUILD / "bench/flood", uri, operation, seconds)
                   for _ in range(connections)]
        return sum(int(client.result()) for client in clients)


def number(value: float) -> str:
    """Three significant digits or more, and never an exponent."""
    return f"{value:,.{0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 2}f}"


def spread(values: Sequence[float]) -> str:
    """The median and, of several runs, the least and the most."""
    median = number(statistics.median(values))
    return median if len(values) == 1 else f"{median} ({number(min(values))}-{number(max(values))})"


def print_table(heading: Sequence[str], rows: Sequence[Sequence[str | float]]) -> None:
    """The first column is set left and the others right."""
    lines = [[cell if isinstance(cell, str) else number(cell) for cell in row]
             for row in (heading, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines)]
    for line in lines:
        cells = [cell.rjust(width) for cell, width in zip(line, widths)]
        print("  ".join([line[0].ljust(widths[0]), *cells[1:]]).rstrip(), flush=True)


@dataclass
class Figure:
    name: str
    value: float
    at_least: float | None = None
    at_most: float | None = None

    def target(self) -> str:
        bounds = ((">=", self.at_least), ("<=", self.at_most))
        return ", ".join(f"{sign} {number(bound)}" for sign, bound in bounds if bound is not None)

    def met(self) -> bool:
        return ((self.at_least is None or self.value >= self.at_least) and
                (self.at_most is None or self.value <= self.at_most))


def print_figures(figures: Sequence[Figure]) -> int:
    """Prints figures against their targets, and returns the exit status: 1 if any is missed."""
    print_table(("", "measured", "target", ""),
                [(each.name, each.value, each.target(), "" if each.met() else "MISSED")
                 for each in figures])
    return 0 if all(each.met() for each in figures) else 1
