"""A replacement is complete or absent after a kill, a signal, a simultaneous run, a full disk or a locked file."""

import errno
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from itertools import count
from pathlib import Path

import pytest
from interruptions import PROCESSES, export_simultaneously, export_with_size_limit, recover_directory, run_until_killed
from sample_results import RESULT, SECOND_RESULT, export_sample, read_files

from ToothSegLib import ToothSegError, load_result
from ToothSegLib.export import exporter
from ToothSegLib.io import locking, transaction

# With this duration recorded, reports do not depend on the clock.
OLD_RESULT = replace(RESULT, structures=RESULT.structures[:2], seconds={"Writing files": 1})
NEW_RESULT = replace(SECOND_RESULT, seconds={"Writing files": 1})
PAIR_COUNT = 20


@pytest.fixture
def old_files(tmp_path):
    export_sample(OLD_RESULT, tmp_path / "old")
    return read_files(tmp_path / "old")


@pytest.fixture
def new_files(tmp_path):
    export_sample(NEW_RESULT, tmp_path / "new")
    return read_files(tmp_path / "new")


def iter_killed_exports(tmp_path, user_files=()):
    """Yield a copy of the old result, and its inode, after a kill at each step of its replacement."""
    for step in count():
        directory = shutil.copytree(tmp_path / "old", tmp_path / str(step) / "result")
        for name, content in dict(user_files).items():
            (directory / name).write_bytes(content)
        inode = directory.stat().st_ino
        if not run_until_killed(step, export_sample, NEW_RESULT, directory):
            assert step > 20
            return
        yield directory, inode


def test_kill_at_any_step_leaves_a_complete_result_immediately(tmp_path, old_files, new_files):
    outcomes = []
    for directory, inode in iter_killed_exports(tmp_path):
        visible = read_files(directory, include_hidden=False)
        outcomes.append([old_files, new_files].index(visible))
        load_result(directory)
        assert read_files(directory) == visible
        assert (directory.stat().st_ino, list(directory.parent.iterdir())) == (inode, [directory])
    assert set(outcomes) == {0, 1}


def test_kill_beside_user_files_is_recovered_on_the_next_read(tmp_path, old_files, new_files):
    user_files = {"notes.txt": b"notes", "stl/guide.stl": b"guide"}
    for directory, _ in iter_killed_exports(tmp_path, user_files):
        visible = read_files(directory, include_hidden=False)
        assert "report.json" not in visible or visible in (old_files | user_files, new_files | user_files)
        load_result(directory)
        assert read_files(directory) in (old_files | user_files, new_files | user_files)


@pytest.mark.parametrize("user_files", [{}, {"notes.txt": b"notes"}])
def test_kill_during_recovery_loses_no_result_or_later_edit(user_files, tmp_path, old_files):
    def is_half_replaced(directory):
        return any(directory.parent.glob("*/.toothseg-unfinished/old/teeth.csv")) and any(
            directory.parent.glob("*/labels.nii.gz")
        )

    directory = next(
        directory for directory, _ in iter_killed_exports(tmp_path, user_files) if is_half_replaced(directory)
    )
    (directory / "teeth.csv").write_bytes(b"written after the kill")
    for step in count():
        if not run_until_killed(step, recover_directory, directory):
            break
    files = read_files(directory)
    assert b"written after the kill" in files.values()
    assert files.items() >= {(name, content) for name, content in old_files.items() if name != "teeth.csv"}
    assert list(directory.parent.iterdir()) == [directory]


def test_simultaneous_runs_leave_one_complete_result(tmp_path, old_files, new_files):
    for index in range(PAIR_COUNT):
        directory = tmp_path / "pairs" / str(index // 2)
        assert export_simultaneously([OLD_RESULT, NEW_RESULT], directory) == [0, 0]
        assert read_files(directory) in (old_files, new_files)


def test_open_directory_handle_and_permissions_survive(tmp_path, old_files, new_files):
    (tmp_path / "old").chmod(0o700)
    descriptor = os.open(tmp_path / "old", os.O_RDONLY)
    export_sample(NEW_RESULT, tmp_path / "old")
    assert os.path.samestat(os.fstat(descriptor), (tmp_path / "old").stat())
    assert os.fstat(descriptor).st_mode & 0o777 == 0o700
    os.close(descriptor)


def test_file_system_without_exchange_still_replaces(tmp_path, old_files, new_files, monkeypatch):
    def refuse_exchange(*_):
        raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(transaction, "exchange_directories", refuse_exchange)
    export_sample(NEW_RESULT, tmp_path / "old")
    assert read_files(tmp_path / "old") == new_files
    assert sorted(path.name for path in tmp_path.iterdir()) == ["new", "old"]


@pytest.mark.parametrize("user_files", [{}, {"notes.txt": b"notes"}])
def test_locked_file_is_named_and_the_old_result_restored(user_files, tmp_path, old_files, monkeypatch):
    def move_unless_locked(source, target):
        if source.name == "teeth.csv" and target.parent.name == "old":
            raise PermissionError(errno.EACCES, "The file is being used by another process")
        os.rename(source, target)  # noqa: PTH104

    for name, content in user_files.items():
        (tmp_path / "old" / name).write_bytes(content)
    monkeypatch.setattr(Path, "replace", move_unless_locked)
    with pytest.raises(ToothSegError, match=r"old.teeth\.csv, which is locked"):
        export_sample(NEW_RESULT, tmp_path / "old")
    assert read_files(tmp_path / "old") == old_files | user_files


def test_lock_timeout_names_the_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(locking, "TIMEOUT_SECONDS", 0)
    with locking.lock_directory(tmp_path), pytest.raises(ToothSegError, match="Another ToothSeg run has locked"):
        export_sample(RESULT, tmp_path)


def test_full_disk_leaves_the_old_result_or_nothing(tmp_path, old_files, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(exporter, "write_report", raise_disk_full)
    for directory in (tmp_path / "old", tmp_path / "absent" / "nested"):
        with pytest.raises(ToothSegError, match="No space left"):
            export_sample(NEW_RESULT, directory)
    assert read_files(tmp_path / "old") == old_files
    assert not (tmp_path / "absent").exists()


@pytest.mark.parametrize("file_format", ["stl", "ply", "obj", "gltf", "seg.nrrd", "nifti"])
def test_truncated_write_is_reported(file_format, tmp_path):
    process = PROCESSES.Process(target=export_with_size_limit, args=(tmp_path / "result", file_format))
    process.start()
    process.join()
    assert (process.exitcode, list(tmp_path.iterdir())) == (0, [])


@pytest.mark.parametrize("signal_name", ["SIGHUP", "SIGTERM", "SIGQUIT", "SIGUSR1"])
def test_signal_removes_temporary_files(signal_name, tmp_path):
    program = f"""
import os, signal, sys, tempfile
from ToothSegLib.cli import main, segment

def run_command(options):
    with tempfile.TemporaryDirectory(dir=options.out):
        try:
            os.kill(os.getpid(), signal.{signal_name})
        finally:
            os.kill(os.getpid(), signal.SIGHUP)

segment.run_command = run_command
signal.signal(signal.{signal_name}, signal.SIG_DFL)
main.run_and_exit()
"""
    command = [sys.executable, "-c", program, "segment", "scan.zip", "-o", tmp_path]
    assert subprocess.run(command, cwd=Path(__file__).parents[2], check=False).returncode == 130
    assert not list(tmp_path.iterdir())
