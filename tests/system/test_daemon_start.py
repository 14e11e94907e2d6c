"""The command line, refusals to start, stopping, and the log."""

import os
import re
import resource
import signal
import subprocess
import time
from pathlib import Path

import nbd
import pytest

from drives import Nbdkit
from harness import (BIOQD, BUILD, KIB, MIB, PATIENCE_S, SOURCE, Daemon, run, sparse_file,
                     wait_until, write_config)
from serving import (EMULATED, connected, export_names, hanging, refused_start, section, setting,
                     whole)


def sockets(folder):
    return "--nbd", folder / "nbd", "--control", folder / "control"


def test_help_and_version():
    assert "--config FILE [--check]" in run(BIOQD, "--help").stdout
    assert re.fullmatch(r"bioqd \d+\.\d+\.\d+\n", run(BIOQD, "--version").stdout)


@pytest.mark.parametrize("arguments, words", [
    ("", "give --drive or --config"),
    ("--drive", "--drive needs a value"),
    ("--drive a --fast", '"--fast"'),
    ("--drive a extra", '"extra"'),
    ("--drive a -- extra", '"--"'),
    ("--drive a --drive b", "path is given twice"),
    ("--config a --set policy=fifo", "--config goes only with --check"),
    ("--drive a --set policy", "KEY=VALUE"),
    ("--drive a --set polcy=fifo", "did you mean policy?"),
    ("--drive a --set weight=0", "use 1 to 10000"),
    ("--drive a --set partition=1 --set size=1G", "either partition, or offset and size"),
])
def test_wrong_usage_is_status_2(arguments, words):
    assert words in refused_start("--check", *arguments.split(), status=2)


@pytest.mark.parametrize("assignment, words", [
    ("size=128M", "reaches past the end"),
    ("offset=64M", "reaches past the end"),
    ("partition=1", "has no partitions"),
    ("group=no-such-group", 'there is no group "no-such-group"'),
])
def test_a_failed_start_says_why_and_leaves_nothing(tmp_path, assignment, words):
    image = sparse_file(tmp_path / "image", 64 * MIB)
    assert words in refused_start("--drive", image, *sockets(tmp_path), "--set", assignment)
    assert os.listdir(tmp_path) == ["image"]


def test_a_bad_or_missing_file_is_status_78(tmp_path):
    config = write_config(tmp_path, whole("a", weight=0))
    assert refused_start("--config", config, status=78) == (
        f'bioqd: {config}:8: export "a": weight 0 is out of range; use 1 to 10000')
    assert "No such file" in refused_start("--config", tmp_path / "none", status=78)
    assert "Is a directory" in refused_start("--config", tmp_path, "--check", status=78)


def test_a_file_none_of_whose_exports_fits_is_status_1(tmp_path):
    config = write_config(tmp_path, whole("a", size="1G"))
    assert f'{config}:8: export "a": reaches past the end' in refused_start("--config", config)


def test_check_prints_the_effective_settings_and_touches_nothing(tmp_path):
    image = sparse_file(tmp_path / "image", MIB)
    config = write_config(tmp_path, section("defaults", slice="0.1 s") + whole("a", image))
    with hanging(image) as touched:
        printed = run(BIOQD, "--config", config, "--check").stdout
        assert not touched()
    assert re.search(r"^slice = 100ms +# from \[defaults\]$", printed, re.M)
    assert re.search(r"^policy = adaptive +# default$", printed, re.M)
    assert sorted(os.listdir(tmp_path)) == ["bioqd.conf", "image"]
    config.write_text(printed)
    assert run(BIOQD, "--config", config, "--check").stdout == re.sub(" +#.*", "", printed)


def test_the_example_file_is_valid_with_or_without_its_examples(tmp_path):
    example = SOURCE / "conf/bioqd.conf"
    assert "[drive" not in run(BIOQD, "--config", example, "--check").stdout
    (tmp_path / "conf").write_text(re.sub(r"^#(?=[a-z[])", "", example.read_text(), flags=re.M))
    assert "[export db]" in run(BIOQD, "--config", tmp_path / "conf", "--check").stdout


def test_the_manual_has_the_table_of_settings():
    table = run(BUILD / "lib/settings/reference", "markdown").stdout
    assert table.strip() in (SOURCE / "docs/configuration.md").read_text()


def test_no_drives_is_a_valid_configuration(tmp_path):
    with Daemon.for_config(tmp_path, "") as daemon:
        assert export_names(daemon) == []


def test_the_command_line_names_both_default(tmp_path):
    with Daemon.for_drive(tmp_path, EMULATED, "policy=fifo", "policy=bioq", "size=1M") as daemon:
        assert setting(daemon, "default", "policy") == ("bioq", "command line")
        assert setting(daemon, "default", "weight") == ("100", "default")
        assert daemon.json("reload")["changes"] == []
        with connected(daemon.uri("default")) as export:
            assert export.get_size() == MIB


def test_the_descriptor_limit_is_raised(tmp_path):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, hard))
    try:
        with Daemon.for_config(tmp_path, "") as daemon:
            assert resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE) == (hard, hard)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_stop_finishes_what_was_accepted_and_flushes(tmp_path, number):
    """The drive loses whatever is not flushed, and the cap would take minutes."""
    image = sparse_file(tmp_path / "image", 64 * MIB)
    drive = f"emulated:nearline,size=64M,file={image},power_cuts=1"
    blocks = {n * 256 * KIB: os.urandom(512) for n in range(100)}
    with Daemon.for_drive(tmp_path, drive, "max_iops=1") as daemon:
        with connected(daemon.uri()) as export:
            cookies = [export.aio_pwrite(nbd.Buffer.from_bytearray(bytearray(data)), offset)
                       for offset, data in blocks.items()]
            while not export.aio_command_completed(cookies[0]):
                export.poll(-1)
            while export.aio_get_direction() & nbd.AIO_DIRECTION_WRITE:
                export.poll(-1)
            wait_until(lambda: accepted_writes(daemon) == len(blocks), "the daemon to take them")
            daemon.process.send_signal(number)
            for cookie in cookies[1:]:
                while not export.aio_command_completed(cookie):
                    export.poll(-1)
        assert daemon.process.wait(PATIENCE_S) == 0, daemon.log()
    written = image.read_bytes()
    assert all(written[offset:offset + 512] == data for offset, data in blocks.items())
    assert not daemon.control.exists() and not daemon.socket.exists()


def accepted_writes(daemon):
    series = r"^bioqd_(?:export_(?:waiting|in_drive)_requests|requests_total)\{.* (\d+)$"
    counts = re.findall(series, daemon.ctl("metrics").stdout, re.MULTILINE)
    return sum(map(int, counts))


def test_a_stop_while_starting(tmp_path):
    image = sparse_file(tmp_path / "image", MIB)
    with hanging(image) as touched:
        process = subprocess.Popen([BIOQD, "--drive", image, *sockets(tmp_path)])
        wait_until(touched, "the open")
        assert os.listdir(tmp_path) == ["image"]
        process.send_signal(signal.SIGHUP)
        process.terminate()
    assert process.wait(PATIENCE_S) == 0
    assert os.listdir(tmp_path) == ["image"]


@pytest.mark.parametrize("number", [signal.SIGINT,
                                    pytest.param(signal.SIGTERM, marks=pytest.mark.long)])
def test_a_stop_gives_up_on_a_hung_drive_and_closes_the_others(tmp_path, number):
    """Ctrl-C pressed again does so at once."""
    image = sparse_file(tmp_path / "image", 64 * MIB)
    lossy = f"emulated:nearline,size=64M,file={image},power_cuts=1"
    with Nbdkit(tmp_path, "memory", "1M") as remote:
        with Daemon.for_config(tmp_path, whole("hung", remote.uri) + whole("b", lossy)) as daemon:
            with connected(daemon.uri("b")) as export:
                export.pwrite(b"kept" * KIB, 0)
            remote.freeze()
            daemon.process.send_signal(number)
            wait_until(lambda: image.read_bytes().startswith(b"kept" * KIB), "the other's flush")
            wait_until(lambda: daemon.process.send_signal(number) or time.sleep(0.1) or
                       daemon.process.poll() is not None, "the daemon to give up")
    assert daemon.process.returncode == 1
    assert 'drive "hung" has not finished' in daemon.log()


def test_the_log_escapes_control_characters(tmp_path):
    line = refused_start("--config", tmp_path / "a\nb\x1b[2J\x9b\u00e9", status=78)
    assert "a\\x0ab\\x1b[2J\\xc2\\x9b\u00e9" in line


@pytest.mark.parametrize("arguments", [["--config", "none"], ["--drive", "none"]])
def test_the_journal_gets_priorities(tmp_path, arguments):
    more = sockets(tmp_path) if "--drive" in arguments else ()
    with open(tmp_path / "journal", "w") as journal:
        status = os.fstat(journal.fileno())
        stream = {"JOURNAL_STREAM": f"{status.st_dev}:{status.st_ino}"}
        subprocess.run([BIOQD, *arguments, *more], stderr=journal, cwd=tmp_path,
                       env=os.environ | stream)
    assert (tmp_path / "journal").read_text().startswith("<3>")


def test_a_log_that_nobody_reads_holds_up_nothing(tmp_path):
    count = 1200  # more lines than the pipe and the daemon hold together
    exports = "".join(section(f"export e{n}", drive="a", read_only="yes") for n in range(count))
    config = write_config(tmp_path, whole("a") + exports)
    with subprocess.Popen([BIOQD, "--config", config], stderr=subprocess.PIPE, text=True,
                          pipesize=4096) as process:
        try:
            wait_until(Path(tmp_path, "control").exists, "bioqd to start")
            with connected(f"nbd+unix:///a?socket={tmp_path}/nbd") as export:
                assert export.pread(512, 0) == bytes(512)
        finally:
            process.terminate()
        log = process.stderr.read()
    lost = sum(map(int, re.findall(r"(\d+) lines were lost", log)))
    assert lost > 0
    assert lost + log.count(": serving ") + log.count("ready: ") == count + 2
    assert process.returncode == 0
