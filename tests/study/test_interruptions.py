"""Real processes that are killed, collide or run out of disk."""

import shutil
import signal
import subprocess
from functools import partial
from types import SimpleNamespace

import killing
import pytest
from helpers import BRSTUDY, SMALL, cli, install_faulty, running, wait_for

from brstudy import load_results

SEARCH = [*killing.SEARCH, "study.n_trials=9", "dataset.n_samples=1500", "model.width=16"]
SLOW = ["model=faulty", "model.pause=0.3", "study.seeds=12", *SMALL]


def n_stored(directory):
    return len(list(directory.glob("mlruns/artifacts/*/*/artifacts")))


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    killing.finish(SEARCH, directory := tmp_path_factory.mktemp("undisturbed"))
    return killing.tables(directory)


def test_after_kill_9_a_rerun_ends_as_if_nothing_had_happened(undisturbed, here):
    """`benchmarks/kill_drill.py` kills at many more moments, the store's creation among them."""
    assert killing.kill_and_resume(SEARCH, here, lambda _: n_stored(here) >= 25)
    assert killing.tables(here) == undisturbed


@pytest.fixture(scope="module")
def interrupted(tmp_path_factory):
    """A study that was started a second time while it ran, and then got Ctrl-C."""
    directory = tmp_path_factory.mktemp("interrupted")
    install_faulty(directory)
    study = SimpleNamespace(directory=directory)
    slow = [*SLOW, "study.seeds=100"]
    # A shell starts its background jobs, perhaps these tests, with Ctrl-C ignored.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    options = {"cwd": directory, "stderr": subprocess.PIPE, "text": True, "preexec_fn": heed}
    with running([*BRSTUDY, *slow], **options) as first:
        wait_for(lambda: n_stored(directory) >= 2)
        study.second_start = cli(*slow, cwd=directory, ok=False)
        first.send_signal(signal.SIGINT)
        study.message = first.communicate(timeout=30)[1]
    study.exit_status = first.returncode
    study.survivors = killing.survivors(directory)
    return study


def test_a_second_start_is_told_of_the_first(interrupted):
    assert "already running" in interrupted.second_start.stderr


def test_ctrl_c_says_how_to_go_on(interrupted):
    assert interrupted.exit_status == 130
    assert "The same command" in interrupted.message and "Traceback" not in interrupted.message


def test_ctrl_c_leaves_no_process(interrupted):
    assert not interrupted.survivors


def test_ctrl_c_loses_no_run(interrupted, here):
    shutil.copytree(interrupted.directory, here, dirs_exist_ok=True)
    done = load_results("adhoc")["run_id"].dropna()
    assert "1 new run." in cli(*SLOW, f"study.seeds={len(done) + 1}").stdout
    assert list(load_results("adhoc")["run_id"][:-1]) == list(done)


def test_two_studies_started_at_once_on_a_new_store_both_finish(here):
    arguments = [*BRSTUDY, "model=linear", "study.seeds=30", "study.n_trials=2", *SMALL]
    with running([*arguments, "name=a"]) as first, running([*arguments, "name=b"]) as second:
        assert first.wait(120) == second.wait(120) == 0
    assert all(set(load_results(name)["status"]) == {"finished"} for name in "ab")


def test_a_full_disk_gives_a_clear_error_and_damages_nothing(here):
    (disk := here / "disk").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=16m", "none", disk]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root")
    try:
        arguments = ["model=linear", *SMALL]
        cli(*arguments, "study.seeds=3", cwd=disk)
        before = (disk / "reports/adhoc/runs.csv").read_text()
        for room in (300_000, 50_000, 0):
            (disk / f"ballast{room}").write_bytes(
                bytes(max(shutil.disk_usage(disk).free - room, 0))
            )
            assert "disk is full" in cli(*arguments, "study.seeds=60", cwd=disk, ok=False).stderr
        (disk / "ballast300000").unlink()
        cli(*arguments, "study.seeds=60", cwd=disk)
        after = (disk / "reports/adhoc/runs.csv").read_text()
        assert after.startswith(before) and after.count("finished") == 60
    finally:
        subprocess.run(["umount", disk], check=True)
