"""bioqctl report and bioqctl replay, which need no daemon."""

import gzip
import json
import random
import re
import signal
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import pytest
from harness import BIOQCTL, GIB, KIB, MIB, SOURCE, TIB, Daemon, run, wait_until

# Both were really recorded: by blktrace under Linux 6.12, and by the first version of bioqctl.
BLKPARSE = SOURCE / "tests/fuzz/samples/trace/blkparse.txt"
VERSION_1 = SOURCE / "tests/fuzz/samples/trace/version-1.jsonl"
POLICIES = ("fifo", "bioq", "adaptive")


def line(time_us, offset, size=4096, took_us=1000, **members):
    return json.dumps({"drive": "d", "export": "e", "op": "read", "offset": offset, "bytes": size,
                       "time_us": 1_700_000_000_000_000 + time_us, "queue_us": 0,
                       "drive_us": took_us, "total_us": took_us, "error": 0, **members}) + "\n"


def stream(count, start=0, every_us=480, depth=16, size=128 * KIB, extent=None, **members):
    """Each request is sent 20 us after the answer to the one `depth` before it.  With `extent`,
    the stream jumps after that many."""
    for index in range(count):
        jump = index // extent * GIB if extent else 0
        yield line(index * every_us, start + jump + index * size, size, depth * every_us - 20,
                   **members)


def scattered(count, every_us=100_000, took_us=12_000, **members):
    chance = random.Random(1)
    for index in range(count):
        yield line(index * every_us, chance.randrange(15 * TIB // 4096) * 4096, 4096, took_us,
                   **members)


def in_completion_order(*parts):
    def completion(text):
        request = json.loads(text)
        return request["time_us"] + request["total_us"]
    return "".join(sorted((each for part in parts for each in part), key=completion))


def events(*lines):
    """blkparse's text, from (milliseconds, the rest of the line)."""
    return "".join(f"  8,0    0 {number:8} {ms / 1000:15.9f}   100  {rest}\n"
                   for number, (ms, rest) in enumerate(lines, 1))


def replay(trace, *options):
    """`trace` is a path, or else the text."""
    source, text = (trace, None) if isinstance(trace, Path) else ("-", trace)
    return json.loads(run(BIOQCTL, "--json", "replay", source, *options, input=text).stdout)


def figures(replayed, column, export=None, drive=0):
    exports = replayed["drives"][drive]["results"][column]["exports"]
    (found,) = (each for each in exports if export in (None, each["name"]))
    return {kind: each for kind, each in found.items() if kind != "name"}


def refusal(*arguments, status=1, **options):
    done = run(BIOQCTL, *arguments, status=status, **options)
    assert done.stdout == ""
    return done.stderr


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.rows, self.text, self.cell = [], set(), [], "", False
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}
        if tag == "tr":
            self.rows.append([])
        if tag == "td":
            self.rows[-1].append("")
        self.cell = tag == "td" or self.cell and tag == "span"

    def handle_data(self, data):
        self.text += data
        if self.cell:
            self.rows[-1][-1] += data.strip("\n")

    def row(self, first):
        return next(row for row in self.rows if row[:1] == [first])


def report(folder, text, *options):
    run(BIOQCTL, "report", "-", "-o", folder / "page.html", *options, input=text)
    return Page(folder / "page.html")


# Reading


def test_a_real_blkparse_recording_gives_each_queued_request_once():
    replayed = replay(BLKPARSE)
    found = {drive["name"]: {kind: (each["requests"], each["bytes"])
                             for kind, each in figures(replayed, "recorded", drive=index).items()}
             for index, drive in enumerate(replayed["drives"])}
    assert found == {
        "8,0": {"scattered_read": (21, 1164 * KIB), "scattered_write": (6, 24 * KIB),
                "flush": (1, 0)},
        "8,16": {"scattered_read": (5, 20 * KIB), "scattered_write": (3, 1032 * KIB),
                 "flush": (2, 0), "other": (1, 2 * MIB)}}
    flush = figures(replayed, "recorded")["flush"]
    assert flush["max_us"] == pytest.approx(111973.274 - 108938.632)
    assert not any("left out" in note for note in replayed["notes"])


@pytest.mark.parametrize("kind, total_us, lines", [
    pytest.param("scattered_read", [9000, 8000, 7000], [
        (1, "Q R 108 + 8 [a]"), (2, "Q R 116 + 8 [b]"), (2, "M R 116 + 8 [b]"),
        (3, "Q R 100 + 8 [c]"), (3, "F R 100 + 8 [c]"), (4, "D R 100 + 24 [a]"),
        (10, "C R 100 + 24 [0]")], id="merged"),
    pytest.param("scattered_read", [8000], [
        (1, "Q R 100 + 512 [a]"), (1, "X R 100 / 356 [a]"), (2, "D R 100 + 256 [a]"),
        (2, "D R 356 + 256 [a]"), (5, "C R 356 + 256 [0]"), (9, "C R 100 + 256 [0]")],
        id="split, and answered backwards"),
    pytest.param("scattered_read", [4000, 18000], [
        (1, "Q R 100 + 8 [a]"), (2, "Q R 100 + 8 [b]"), (5, "C R 100 + 8 [0]"),
        (20, "C R 100 + 8 [0]")], id="the same sector twice"),
    pytest.param("scattered_write", [6000], [
        (0, "C W 7 + 8 [0]"), (1, "A W 100 + 8 <- (8,1) 36"), (1, "Q W 100 + 8 [Web Content]"),
        (1, "m N bfq100S / insert_request"), (2, "D W 100 + 8 (     77) [a]"),
        (3, "R W 100 + 8 [0]"), (4, "D W 100 + 8 [a]"), (4, "D R 36 (12 00 00 00 24 00 ..) [b]"),
        (7, "C W 100 + 8 (   3000) [0]")], id="requeued, among other events"),
    pytest.param("flush", [4000, 6000, 5000], [
        (1, "Q FWS [a]"), (2, "D FN [k]"), (3, "Q FWFS 100 + 8 [b]"), (4, "Q FWS [c]"),
        (5, "C FN 0 [0]"), (5, "C WS 0 [0]"), (6, "D FN [k]"), (9, "C FN 0 [0]")],
        id="a flush serves those before it"),
    pytest.param("flush", [3000], [(1, "Q FWS [a]"), (4, "C FWS 0 [0]")], id="md or dm"),
    pytest.param("scattered_read", [2000], [(1, "D R 8 + 8 [a]"), (3, "C R 8 + 8 [0]")],
                 id="without Q events"),
])
def test_blkparse_events_pair_up(kind, total_us, lines):
    found = figures(replay(events(*lines)), "recorded")[kind]
    assert (found["requests"], found["max_us"], found["mean_us"]) == (
        len(total_us), max(total_us), sum(total_us) // len(total_us))


def test_the_last_line_of_a_current_blkparse_is_passed_over():
    text = BLKPARSE.read_text() + "Trace started at Tue Jan  5 18:04:39 2027\n\n"
    assert replay(text) == replay(BLKPARSE)


def test_a_version_1_trace_still_reads():
    requests = [json.loads(each) for each in VERSION_1.read_text().splitlines()]
    found = [each for export in ("db", "backup")
             for each in figures(replay(VERSION_1), "recorded", export).values()]
    assert sum(each["requests"] for each in found) == len(requests)
    assert sum(each["bytes"] for each in found) == sum(each["bytes"] for each in requests)
    assert max(each["max_us"] for each in found) == max(each["total_us"] for each in requests)


@pytest.mark.parametrize("trace", [BLKPARSE, VERSION_1], ids=["blkparse", "bioqctl"])
def test_a_file_as_people_save_it_reads_like_a_clean_one(trace):
    clean, text = replay(trace), trace.read_text()
    assert replay("\ufeff" + text.replace("\n", "\r\n\r\n")) == clean
    assert replay("bioqctl: tracing...\n" + text.rstrip()) == clean


@pytest.mark.parametrize("whole, cut", [
    (line(0, 0), line(1, 0)[:50]),
    (events((1, "Q R 8 + 8 [a]"), (2, "C R 8 + 8 [0]")), events((3, "Q R 8 + 256 [a]"))[:-6])],
    ids=["bioqctl", "blkparse"])
def test_a_last_line_that_is_cut_off_is_noted(whole, cut):
    replayed = replay(whole + cut)
    assert replayed["drives"][0]["requests"] == 1
    assert "cut off" in replayed["notes"][0]


@pytest.mark.parametrize("bad, cause", [
    ("hello\n", "not a line of"),
    (line(5, 0, op="erase"), '"op" should be'),
    (line(5, 0, size=TIB), "above the limit of 4G"),
    (line(5, 0, v=2), "a later bioqctl"),
    (events((1, "Q R 8 + 8 [a]")), "different clocks"),
    ("{" + " " * 200_000 + "\n", "longer than"),
], ids=["text", "op", "size", "version", "mixed", "long"])
def test_an_unreadable_line_is_named_and_may_be_skipped(bad, cause):
    text = line(0, 0) + bad + line(9, 0)
    message = refusal("replay", "-", input=text)
    assert "standard input:2: " in message and cause in message and "--skip-bad-lines" in message
    replayed = replay(text, "--skip-bad-lines")
    assert replayed["drives"][0]["requests"] == 2
    assert replayed["notes"][0].startswith("line 2 was skipped")


@pytest.mark.parametrize("content, hint", [
    (gzip.compress(b"x"), "zcat"),
    (line(0, 0).encode("utf-16"), "iconv"),
    (b"\x07tae\x01\0\0\0", "blkparse FILE"),
    (events((1, "Q R 8 + 8 [a]")).encode(), "without blktrace's -a"),
    (b"", "has no requests"),
], ids=["gzip", "utf-16", "blktrace", "no completions", "empty"])
def test_a_file_that_is_no_trace_is_explained_and_the_old_page_stays(tmp_path, content, hint):
    (tmp_path / "trace").write_bytes(content)
    (tmp_path / "page").write_text("earlier")
    assert hint in refusal("report", tmp_path / "trace", "-o", tmp_path / "page")
    assert (tmp_path / "page").read_text() == "earlier"


def test_losses_are_noted():
    lost = json.dumps({"v": 1, "drive": "d", "export": "e", "dropped": 7}) + "\n"
    assert replay(line(0, 0) + lost + lost)["notes"][0].endswith("fell behind: 14")
    text = events((1, "Q R 8 + 8 [a]"), (1, "Q R 80 + 8 [a]"), (2, "C R 8 + 8 [0]"))
    assert replay(text)["notes"][0].endswith("do not complete in the trace: 1")


def test_a_drive_and_a_time_may_be_chosen():
    text = in_completion_order(scattered(50), scattered(20, drive="other"))
    (drive,) = replay(text, "--drive", "d", "--from", "1s", "--to", "2.5s")["drives"]
    assert (drive["name"], drive["requests"]) == ("d", 15)
    assert "one of its drives is" in refusal("replay", "-", "--drive", "sda", input=text)
    assert "between --from and --to" in refusal("replay", "-", "--from", "60s", input=text)


def test_ctrl_c_on_a_live_pipe_still_gives_the_page(tmp_path):
    words = [BIOQCTL, "report", "-", "-o", tmp_path / "page.html"]
    with subprocess.Popen(words, stdin=subprocess.PIPE, text=True) as process:
        process.stdin.write("".join(scattered(3000)))  # more than a pipe holds: it is reading
        process.stdin.flush()
        process.send_signal(signal.SIGINT)
    assert process.returncode == 0
    assert Page(tmp_path / "page.html").row("e")[1] == "3000"


def test_a_long_read_shows_progress(tmp_path):
    with open(tmp_path / "log", "w") as log, subprocess.Popen(
            [BIOQCTL, "report", "-", "-o", tmp_path / "page.html"], stdin=subprocess.PIPE,
            stderr=log, text=True, bufsize=1) as process:
        def shown():
            process.stdin.write(line(0, 0))
            return "of the trace" in (tmp_path / "log").read_text()
        wait_until(shown, "progress")
    assert process.returncode == 0


def test_a_live_trace_replays_and_its_table_form_names_the_hint(tmp_path):
    with Daemon.for_drive(tmp_path, "emulated:ssd,size=64M") as daemon:
        tracers = [subprocess.Popen([BIOQCTL, "--control", daemon.control, *form, "trace",
                                     "--count", "64"], stdout=subprocess.PIPE,
                                    stderr=subprocess.PIPE, text=True) for form in (["--json"], [])]
        for tracer in tracers:
            assert "tracing" in tracer.stderr.readline()
        run("nbdcopy", "--no-extents", "--connections=1", "--request-size=1048576", daemon.uri(),
            "null:")
        lines, table = (tracer.communicate()[0] for tracer in tracers)
    assert figures(replay(lines), "adaptive")["stream_read"]["bytes"] == 64 * MIB
    assert "bioqctl --json trace" in refusal("replay", "-", input=table)


# Replay


@pytest.fixture(scope="module")
def scrub():
    return in_completion_order(stream(30_000, TIB), scattered(140))


def test_the_policies_differ_as_they_do_live(scrub):
    replayed = replay(scrub)
    fifo, adaptive = figures(replayed, "fifo"), figures(replayed, "adaptive")
    assert fifo["scattered_read"]["p99_us"] > 1_000_000
    assert adaptive["scattered_read"]["p99_us"] < 100_000
    assert 150e6 < adaptive["stream_read"]["bytes_per_s"] < fifo["stream_read"]["bytes_per_s"]
    for column in ("recorded", *POLICIES):
        counts = {kind: each["requests"] for kind, each in figures(replayed, column).items()}
        assert counts == {"scattered_read": 140, "stream_read": 30_000}


def test_settings_and_the_model_take_effect(scrub):
    def slowest_us(batch_size):
        replayed = replay(scrub, "--model", "nearline-noncq", "--set", "policy=bioq",
                          "--set", f"batch_size={batch_size}")
        assert list(replayed["drives"][0]["results"]) == ["recorded", "bioq"]
        return figures(replayed, "bioq")["scattered_read"]["max_us"]
    assert slowest_us(128) < 300_000 < 3_000_000 < slowest_us(0)


@pytest.mark.parametrize("every_us", [100, 10_000], ids=["recorded faster", "recorded slower"])
@pytest.mark.parametrize("extent", [None, 256], ids=["one run", "fragmented"])
def test_a_stream_follows_the_simulated_drive_and_not_the_recorded_clock(every_us, extent):
    replayed = replay("".join(stream(4000, every_us=every_us, depth=8, extent=extent)))
    found = figures(replayed, "fifo")["stream_read"]
    assert 220e6 < found["bytes_per_s"] < 285e6
    assert found["mean_us"] == pytest.approx(8 * 128 * KIB / found["bytes_per_s"] * 1e6, rel=0.1)


def test_a_stream_that_paces_itself_keeps_its_pace():
    text = "".join(line(index * 500_000, index * MIB, MIB, 4000) for index in range(40))
    assert figures(replay(text), "adaptive")["stream_read"]["bytes_per_s"] == pytest.approx(
        2 * MIB, rel=0.05)


def test_open_loop_requests_keep_their_timing():
    replayed = replay("".join(scattered(100)), "--model", "ssd,size=16T")
    assert replayed["drives"][0]["results"]["fifo"]["elapsed_us"] == pytest.approx(9.9e6, rel=0.01)


def test_a_reader_that_waits_for_each_answer_does_not_pile_up_on_a_slower_drive():
    found = figures(replay("".join(scattered(500, every_us=200, took_us=150))), "fifo")
    assert found["scattered_read"]["max_us"] < 30_000


def test_random_reads_of_one_small_file_are_no_stream():
    chance = random.Random(2)
    text = "".join(line(index * 300, chance.randrange(4096) * 4096) for index in range(5000))
    assert list(figures(replay(text), "recorded")) == ["scattered_read"]


def test_a_setting_may_be_for_one_export():
    text = in_completion_order(stream(4000, 0, export="a"), stream(4000, 8 * TIB, export="b:1"))
    replayed = replay(text, "--set", "b:1:class=idle")
    rates = [figures(replayed, "adaptive", name)["stream_read"]["bytes_per_s"]
             for name in ("a", "b:1")]
    assert rates[0] > 200e6 and rates[1] < 130e6
    assert 'no export "c"' in refusal("replay", "-", "--set", "c:weight=5", input=text)


def test_a_trace_longer_than_is_held_at_once_loses_nothing():
    early = line(0, 9 * TIB, took_us=60_000_000)
    replayed = replay("".join(stream(110_000)) + early, "--set", "policy=fifo")
    assert figures(replayed, "recorded")["scattered_read"]["max_us"] == 60_000_000
    found = figures(replayed, "fifo")["stream_read"]
    assert found["requests"] == 110_000 and 260e6 < found["bytes_per_s"] < 285e6


def test_a_model_of_the_wrong_size_is_noted():
    assert "wrapped" in replay(line(0, 3 * TIB), "--model", "desktop")["notes"][0]
    assert "if the drive is smaller" in replay(line(0, GIB))["notes"][0]
    assert replay(line(0, GIB), "--model", "nearline,size=4T")["notes"] == []


def test_the_table_has_the_policies_side_by_side():
    text = "".join(scattered(10, export="\x1b[2J"))
    table = run(BIOQCTL, "replay", "-", input=text).stdout
    assert re.search(r"RECORDED +FIFO +BIOQ +ADAPTIVE", table)
    assert re.search(r"max +12ms( +[\d.]+ms){3}", table)
    assert "\x1b" not in table
    rows = run(BIOQCTL, "-H", "-p", "replay", "-", input=text).stdout.splitlines()
    assert len({len(row.split("\t")) for row in rows}) == 1


@pytest.mark.parametrize("arguments, cause", [
    (["replay"], "trace"),
    (["replay", "a", "b"], "one trace"),
    (["replay", "a", "--model", "floppy"], "nearline"),
    (["replay", "a", "--set", "batchsize=1"], "batch_size"),
    (["replay", "a", "--set", "e:policy=fifo"], "policy"),
    (["replay", "a", "--from", "soon"], "soon"),
    (["replay", "a", "--fast"], "--fast"),
    (["report", "a"], "-o"),
])
def test_usage(arguments, cause):
    assert cause in refusal(*arguments, status=2)


def test_the_help_and_the_manual_name_every_model():
    names = refusal("replay", "a", "--model", "floppy", status=2).split("one of ")[1].split(";")[0]
    assert names in run(BIOQCTL, "replay", "--help").stdout and "dual-actuator" in names
    for page in ("replay", "backends"):
        text = (SOURCE / f"docs/{page}.md").read_text()
        assert [name for name in names.split(", ") if f"`{name}`" not in text] == []


# Report


def test_the_page_has_the_figures_and_the_reason(tmp_path):
    slow = line(50, 3 * GIB, 8192, 32_000, queue_us=380_000, total_us=412_000, error=5,
                wait_us={"other_export": 380_000}, behind="backup", behind_stream=True)
    page = report(tmp_path, "".join(stream(500, export="backup")) + slow)
    assert page.tags.count("svg") == 3
    assert (SOURCE / "ctl/offline/report.css").read_text() in page.text
    assert page.row("backup")[1] == "500"
    assert page.row("reads up to 64K")[-3:] == ["412ms", "92%", "1"]
    assert page.row("1")[2:] == [
        "e", "read 8K failed", "3G", "412ms", "380ms", "32ms",
        "waited 412 ms: 380 behind export backup's stream, 32 in the drive; "
        "failed: Input/output error"]


def test_points_land_where_they_belong_in_any_order(tmp_path):
    def pictures(lines):
        run(BIOQCTL, "report", "-", "-o", tmp_path / "page", input="".join(lines))
        return re.findall(r"<g class=.*?</g>", (tmp_path / "page").read_text(), re.DOTALL)
    first, *rest = (line(index * 10_000, index * GIB) for index in range(3000))
    heat, offsets = pictures([first, *rest])
    assert pictures([first, *reversed(rest)]) == [heat, offsets]
    starts = [(int(x), int(y)) for x, y in re.findall(r"M(\d+) (\d+)h", offsets)]
    assert [y for _, y in starts] == list(range(188)) and starts == sorted(starts)


def test_names_stay_text_and_the_page_fetches_nothing(tmp_path):
    name = "<img src=x onerror='a()'>&amp;\"é"
    page = report(tmp_path, line(0, 0, drive=name, export=name, behind=name, queue_us=9000,
                                 wait_us={"other_export": 9000}) + line(0, 0))
    assert page.text.count(name) == 5
    assert not {"img", "script", "link"} & set(page.tags)
    assert not {"src", "href", "onerror"} & page.attributes


def test_many_drives_fit_the_page(tmp_path):
    page = report(tmp_path, "".join(line(number, 0, drive=f"bay{number}") for number in range(400)))
    assert (tmp_path / "page.html").stat().st_size < 2 * MIB
    assert page.row("bay399")[1] == "1"
    assert page.text.rstrip().endswith("makes a page for one.")
    assert page.tags.count("svg") == 3 * page.tags.count("h2")


def test_the_page_never_replaces_the_trace(tmp_path):
    trace = tmp_path / "trace"
    trace.write_text(line(0, 0))
    (tmp_path / "link").symlink_to(trace)
    assert "is the trace" in refusal("report", trace, "-o", tmp_path / "link")
    with open(trace) as source:
        assert "is the trace" in refusal("report", "-", "-o", trace, stdin=source)
    assert trace.read_text() == line(0, 0)


def test_a_page_that_cannot_be_written_is_an_error(tmp_path):
    assert "No space" in refusal("report", VERSION_1, "-o", "/dev/full")
    assert "No such file" in refusal("report", VERSION_1, "-o", tmp_path / "absent/page.html")
