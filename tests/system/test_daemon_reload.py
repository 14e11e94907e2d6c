"""Reloads, and get and set."""

import json
import signal
import subprocess

import nbd
import pytest

from harness import (BIOQCTL, BUILD, MIB, PATIENCE_S, Daemon, loop_device, run, sparse_file,
                     wait_until, write_config)
from serving import (EMULATED, VerifiedLoad, connected, descriptors, export_names,
                     hanging, refused_reload, reload, section, setting, whole)


def test_a_reload_adds_changes_and_removes_beside_a_load(tmp_path):
    image = sparse_file(tmp_path / "image", 8 * MIB)
    with Daemon.for_config(tmp_path, whole("a", image, size="4M") + whole("old")) as daemon:
        with VerifiedLoad(daemon.uri("a")) as load:
            answer = reload(daemon, whole("new") + whole("a", image, size="4M", weight=7) +
                            section("export rest", drive="a", offset="4M"))
            assert export_names(daemon) == ["new", "a", "rest"]
            load.goes_on()
    assert answer["problems"] == []
    assert sorted(change.split(" of ")[0] for change in answer["changes"]) == [
        'drive "new": added', 'drive "old": removed', 'export "a": weight is now 7, was 100',
        'export "new": serving 64M', 'export "old": removed', 'export "rest": serving 4M']
    assert image.read_bytes() == load.image + bytes(4 * MIB)


def test_sighup_reloads_and_logs_a_refusal(tmp_path):
    with Daemon.for_config(tmp_path, whole("a")) as daemon:
        config = write_config(tmp_path, whole("a", weight=0))
        daemon.process.send_signal(signal.SIGHUP)
        wait_until(lambda: f"nothing changed: {config}:8:" in daemon.log(), "the refusal")
        write_config(tmp_path, whole("a") + whole("b"))
        daemon.process.send_signal(signal.SIGHUP)
        wait_until(lambda: export_names(daemon) == ["a", "b"], "the new export")


def test_a_reload_with_any_error_changes_nothing(tmp_path):
    image = sparse_file(tmp_path / "image", MIB)
    good = whole("a", weight=7) + whole("fine", image)  # and "gone" is left out
    mistakes = {
        "did you mean weight?": good + "wieght = 1",
        "max_connections changes only at a start": "max_connections = 5\n" + good,
        "reaches past the end": good + "size = 2M",
        "has no partitions": good + "partition = 1",
        "create its folder first": good + f"socket = {tmp_path}/no/folder",
        'there is no user "no-one"': good + f"socket = {tmp_path}/own\nowner = no-one",
        "is not a socket": good + f"socket = {image}",
        "HOST:PORT": good + "socket = 10809",
        "not a loopback address": good + "socket = 0.0.0.0:10809",
    }
    with Daemon.for_config(tmp_path, whole("a") + whole("gone")) as daemon:
        held = descriptors(daemon)
        for words, sections in mistakes.items():
            assert words in refused_reload(daemon, sections)
        wait_until(lambda: descriptors(daemon) <= held, "the trial drives to close")
        assert reload(daemon, good)["problems"] == []
        assert export_names(daemon) == ["a", "fine"]


@pytest.mark.parametrize("sections, words", [
    ("", 'export "a" is in use and cannot be removed'),
    (whole("a", size="1M"), "size cannot change while it is in use"),
    (whole("a", "emulated:ssd,size=1M"), "the path of its drive cannot change"),
], ids=["remove", "resize", "move"])
def test_an_export_in_use_stays_until_its_clients_leave(tmp_path, sections, words):
    with Daemon.for_config(tmp_path, whole("a")) as daemon:
        with connected(daemon.uri("a")) as export:
            assert words in refused_reload(daemon, sections)
            assert export.pread(512, 63 * MIB) == bytes(512)
        wait_until(lambda: daemon.ctl("reload", status=None).returncode == 0, "the reload")
        assert export_names(daemon) == (["a"] if sections else [])
        if sections:
            with connected(daemon.uri("a")) as export:
                assert export.get_size() == MIB


def test_a_drive_is_reopened_for_what_cannot_change_live(tmp_path):
    image = sparse_file(tmp_path / "image", MIB)
    export = section("export e", drive="b", socket=tmp_path / "own")
    steps = [whole("a", image), section("drive b", path=image) + export,
             section("drive b", path=image, buffer_limit="8M") + export]
    with Daemon.for_config(tmp_path, whole("a", image, read_only="yes")) as daemon:
        for number, sections in enumerate(steps, 1):
            assert reload(daemon, sections)["problems"] == []
            own = f"nbd+unix:///?socket={tmp_path}/own"
            with connected(own if export in sections else daemon.uri()) as client:
                assert client.pread(1, 0) == bytes([number - 1])
                client.pwrite(bytes([number]), 0)


def test_a_missing_drive_is_reported_and_taken_up_when_it_comes(tmp_path):
    with Daemon.for_config(tmp_path, whole("late", tmp_path / "image") + whole("b")) as daemon:
        assert export_names(daemon) == ["b"]
        assert 'drive "late": ' in daemon.log()
        (problem,) = json.loads(daemon.ctl("--json", "reload", status=None).stdout)["problems"]
        assert str(tmp_path / "image") in problem
        daemon.ctl("set", "late", "weight=9")
        sparse_file(tmp_path / "new", MIB).rename(tmp_path / "image")
        wait_until(lambda: export_names(daemon) == ["late", "b"], "the late drive")
        assert setting(daemon, "late", "weight") == ("9", "set")


def test_a_drive_that_hangs_in_a_reload_holds_up_nothing_else(tmp_path):
    image = sparse_file(tmp_path / "image", MIB)
    with Daemon.for_config(tmp_path, whole("a")) as daemon:
        with VerifiedLoad(daemon.uri("a")) as load, hanging(image) as touched:
            write_config(tmp_path, whole("a") + whole("hung", image))
            reloads = [subprocess.Popen([BIOQCTL, "--control", daemon.control, "reload"])
                       for _ in range(3)]
            wait_until(touched, "the open")
            daemon.ctl("set", "a", "weight=5")
            load.goes_on()
        assert [each.wait(PATIENCE_S) for each in reloads] == [0, 0, 0]
        assert export_names(daemon) == ["a", "hung"]
        assert setting(daemon, "a", "weight") == ("5", "set")


@pytest.mark.parametrize("slow_file", ["bioqd.conf", "passwd"])
def test_a_reload_that_waits_for_a_file_or_a_name_holds_up_nothing(tmp_path, slow_file):
    passwd = tmp_path / "passwd"
    passwd.write_text("tester:x:4321:4321::/:/bin/false\n")
    own_users = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /etc/passwd && exec "$@"',
                 passwd]
    config = write_config(tmp_path, whole("a"))
    with Daemon(tmp_path, "--config", config, wrapper=own_users) as daemon:
        write_config(tmp_path, whole("a") + whole("b", socket=tmp_path / "own", owner="tester"))
        with hanging(tmp_path / slow_file) as touched:
            asker = subprocess.Popen([BIOQCTL, "--control", daemon.control, "reload"])
            wait_until(touched, "the open")
            assert export_names(daemon) == ["a"]
            assert setting(daemon, "a", "weight") == ("100", "default")
            assert asker.poll() is None
        assert asker.wait(PATIENCE_S) == 0
        assert (tmp_path / "own").stat().st_uid == 4321


def test_a_stop_does_not_wait_for_the_file_of_a_reload(tmp_path):
    with Daemon.for_config(tmp_path, whole("a")) as daemon:
        with hanging(tmp_path / "bioqd.conf") as touched:
            daemon.process.send_signal(signal.SIGHUP)
            wait_until(touched, "the open")
            daemon.stop()
        assert "reload" not in daemon.log()


def test_a_stop_during_a_reload_answers_it(tmp_path):
    image = sparse_file(tmp_path / "image", MIB)
    with Daemon.for_config(tmp_path, whole("a")) as daemon, hanging(image) as touched:
        write_config(tmp_path, whole("hung", image))
        asker = subprocess.Popen([BIOQCTL, "--control", daemon.control, "reload"],
                                 stderr=subprocess.PIPE, text=True)
        wait_until(touched, "the open")
        daemon.process.terminate()
        assert "bioqd is stopping" in asker.communicate(timeout=PATIENCE_S)[1]


@pytest.mark.long
def test_a_drive_that_hangs_at_the_start_is_left_behind_and_catches_up(tmp_path):
    image = sparse_file(tmp_path / "image", MIB)
    with hanging(image):
        daemon = Daemon.for_config(tmp_path, whole("hung", image) + whole("b"))
        at_first = export_names(daemon)
    with daemon:
        assert at_first == ["b"]
        assert 'drive "hung" has not answered' in daemon.log()
        wait_until(lambda: export_names(daemon) == ["hung", "b"], "the hung drive")


def resize(image, device, size):
    run("truncate", "--size", size, image)
    run("losetup", "--set-capacity", device)


@pytest.fixture
def vanished(tmp_path):
    """A daemon whose drive "a" has lost its medium under a client."""
    image = sparse_file(tmp_path / "image", MIB)
    with loop_device(image) as device:
        with Daemon.for_config(tmp_path, whole("a", device) + whole("b")) as daemon:
            with connected(daemon.uri("a")) as client, VerifiedLoad(daemon.uri("b")):
                resize(image, device, 0)
                with pytest.raises(nbd.Error):
                    client.pread(512, 0)
                wait_until(lambda: '"gone"' in daemon.ctl("--json", "status", status=None).stdout,
                           "the news")
                yield daemon, client, image, device


def test_a_reload_resumes_on_the_same_disk(vanished):
    daemon, client, image, device = vanished
    image.write_bytes(b"back")
    resize(image, device, MIB)
    assert daemon.json("reload")["changes"] == ['drive "a": online again, on the same disk']
    assert client.pread(4, 0) == b"back"


@pytest.mark.parametrize("comeback", ["another disk", "another size"])
def test_old_clients_never_reach_what_took_a_disks_place(tmp_path, vanished, comeback):
    daemon, client, image, device = vanished
    if comeback == "another disk":
        image = device = sparse_file(tmp_path / "replacement", MIB)
    else:
        resize(image, device, 2 * MIB)
    assert reload(daemon, whole("a", device) + whole("b"))["problems"] == []
    with pytest.raises(nbd.Error):
        client.pwrite(b"stale", 0)
    with connected(daemon.uri("a")) as fresh:
        assert fresh.get_size() == image.stat().st_size
        assert fresh.pread(5, 0) == bytes(5)


def test_an_old_client_that_keeps_trying_never_reaches_a_changed_disk(vanished):
    daemon, client, image, device = vanished
    resize(image, device, 2 * MIB)
    with subprocess.Popen([BIOQCTL, "--control", daemon.control, "reload"]) as reloading:
        while reloading.poll() is None:
            with pytest.raises(nbd.Error):
                client.pwrite(b"stale", 0)
    assert reloading.returncode == 0
    assert image.read_bytes()[:5] == bytes(5)


def test_an_export_of_a_failed_drive_may_be_removed_in_use(vanished):
    daemon = vanished[0]
    reload(daemon, whole("b"))
    assert export_names(daemon) == ["b"]


def test_get_says_where_each_value_came_from(tmp_path):
    sections = section("defaults", slice="1s") + whole("a", weight=5)
    with Daemon.for_config(tmp_path, sections) as daemon:
        assert setting(daemon, "a", "slice") == ("1s", f"{tmp_path}/bioqd.conf:5")
        assert setting(daemon, "a", "weight") == ("5", f"{tmp_path}/bioqd.conf:10")
        assert setting(daemon, "a", "policy") == ("adaptive", "default")
        assert setting(daemon, "daemon", "nbd")[0] == str(daemon.socket)
        assert [row["kind"] for row in daemon.json("get", "*", "group")["settings"]] == [
            "daemon", "export"]


def test_set_takes_globs_and_is_all_or_nothing(tmp_path):
    sections = whole("bay1") + whole("bay2") + whole("other") + section("drive bare", path=EMULATED)
    refusals = {
        "bay* weight=1 policy=cfq": "use fifo, bioq or adaptive",
        "bay* weight=1 size=1M": "size cannot be changed live",
        "bay9 weight=1": 'no drive or export matches "bay9"',
        "bare weight=1": 'weight belongs to each export, and "bare" names none',
    }
    with Daemon.for_config(tmp_path, sections) as daemon:
        rows = daemon.json("set", "bay?", "policy=fifo", "max_rate=10 MiB/s")["settings"]
        assert [(row["name"], row["value"]) for row in rows] == [
            ("bay1", "fifo"), ("bay2", "fifo"), ("bay1", "10M"), ("bay2", "10M")]
        assert setting(daemon, "other", "policy") == ("adaptive", "default")
        before = daemon.json("get")
        for arguments, words in refusals.items():
            assert words in daemon.ctl("set", *arguments.split(), status=1).stderr
        assert daemon.json("get") == before


def test_a_set_lasts_until_a_reload_changes_that_key(tmp_path):
    with Daemon.for_config(tmp_path, whole("a", weight=5, max_iops=100)) as daemon:
        daemon.ctl("set", "a", "weight=6", "max_iops=200", "policy=fifo")
        for _ in range(2):
            reload(daemon, whole("a", weight=5, max_iops=300))
            assert setting(daemon, "a", "weight") == ("6", "set")
            assert setting(daemon, "a", "policy") == ("fifo", "set")
            assert setting(daemon, "a", "max_iops") == ("300", f"{tmp_path}/bioqd.conf:9")


def test_a_set_reaches_the_requests_that_wait(tmp_path):
    """At the first rate, the reads would take over an hour."""
    with Daemon.for_drive(tmp_path, EMULATED, "max_rate=4K") as daemon:
        with connected(daemon.uri()) as export:
            cookies = [export.aio_pread(nbd.Buffer(MIB), n * MIB) for n in range(16)]
            daemon.ctl("set", "default", "max_rate=none")
            for cookie in cookies:
                while not export.aio_command_completed(cookie):
                    assert export.poll(PATIENCE_S * 1000)


def churn(daemon, image, turn):
    """Every reload and set changes something, and every fifth reload is refused."""
    policies = ("fifo", "bioq", "adaptive")
    sections = (section("defaults", batch_size=turn % 200, drive_depth=1 + turn % 32) +
                whole("a", image, size="4M", weight=1 + turn) + whole(f"passing{turn}") +
                section(f"export rest{turn}", drive="a", offset="4M", socket=daemon.folder / "own"))
    write_config(daemon.folder, sections + ("size = 1G" if turn % 5 == 4 else ""))
    daemon.ctl("reload", status=int(turn % 5 == 4))
    daemon.ctl("set", "a", f"policy={policies[turn % 3]}", f"slice={1 + turn % 300}ms",
               f"class={('realtime', 'normal', 'idle')[turn // 3 % 3]}")


def anonymous_bytes(daemon):
    with open(f"/proc/{daemon.process.pid}/status") as status:
        return next(int(line.split()[1]) * 1024 for line in status if line.startswith("RssAnon"))


@pytest.mark.parametrize("turns", [20, pytest.param(1000, marks=pytest.mark.long)])
def test_reloads_and_sets_under_load_lose_and_leak_nothing(tmp_path, turns):
    """Under a sanitizer, the exit status reports what memory leaked."""
    image = sparse_file(tmp_path / "image", 8 * MIB)
    with Daemon.for_config(tmp_path, whole("a", image, size="4M")) as daemon:
        with VerifiedLoad(daemon.uri("a")) as load:
            for turn in range(turns):
                churn(daemon, image, turn)
                if turn == turns // 2:
                    held, memory = descriptors(daemon), anonymous_bytes(daemon)
            load.goes_on()
            wait_until(lambda: descriptors(daemon) <= held, "descriptors to close")
            if turns > 100 and BUILD.name not in ("asan", "tsan"):
                assert anonymous_bytes(daemon) < memory + 4 * MIB
    assert image.read_bytes() == load.image + bytes(4 * MIB)
