"""What ./demo runs: small reads on an idle emulated disk, then beside a scrub under each policy."""

import sys
from concurrent.futures import ThreadPoolExecutor, wait

import benchlib
from benchlib import FioResult
from contest import POLICIES

WARM_UP_S = 2


def measure(title: str, job: str, policy: str, seconds: float) -> dict[str, FioResult]:
    """Shows a dot each second."""
    print(f"{title:42}", end="", file=sys.stderr, flush=True)
    with benchlib.bioqd(benchlib.emulated("nearline"), f"policy={policy}") as daemon:
        with ThreadPoolExecutor() as pool:
            running = pool.submit(benchlib.run_job, job, benchlib.on_nbd(daemon.uri()), seconds,
                                  min(WARM_UP_S, seconds) if job == "scrub" else 0)
            while not wait([running], timeout=1).done:
                print(".", end="", file=sys.stderr, flush=True)
    print(file=sys.stderr)
    return running.result()


def main() -> None:
    seconds = benchlib.parser(__doc__, seconds=14).parse_args().seconds
    benchlib.progress("\nPeople make ten small reads a second from an emulated 7200 rpm disk,\n"
                      "while a scrub reads it from end to end.\n")
    runs = {"no scrub": measure("1/4  the small reads alone", "idle", "fifo", seconds / 2)}
    for number, policy in enumerate(POLICIES, 2):
        runs[policy] = measure(f"{number}/4  with the scrub, policy={policy}", "scrub", policy,
                               seconds)
    users = [each["user"] for each in runs.values()]
    print()
    benchlib.print_table(["emulated disk", *(f"{name:>9}" for name in runs)], [
        ["small reads: mean, ms", *(each.mean_ms for each in users)],
        ["small reads: p99, ms", *(each.p99_ms for each in users)],
        ["small reads a second", *(each.per_second for each in users)],
        ["scrub, MB/s", "-", *(runs[policy]["bulk"].mb_per_s for policy in POLICIES)],
    ])
    print("\nfifo passes requests on as they come, and bioq sorts them in batches.\n"
          "adaptive, the default, finds the stream by itself and lets the small reads in first.\n"
          "To try a load of your own, see docs/replay.md.")


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
