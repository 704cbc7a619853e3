"""A write that fails leaves the earlier file, and nothing else."""

import errno
import os
import subprocess
import sys

import pytest

from xnn.errors import XnnError
from xnn.files import write_atomically


def test_text_is_utf8_with_its_own_line_ends(tmp_path):
    write_atomically(tmp_path / "new" / "file", "é\r\n\n")
    assert (tmp_path / "new" / "file").read_bytes() == b"\xc3\xa9\r\n\n"


@pytest.mark.parametrize(
    ("failure", "raised"),
    [(OSError(errno.ENOSPC, "No space left"), XnnError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_a_failure_midway_changes_nothing(tmp_path, monkeypatch, failure, raised):
    def fail(descriptor):
        raise failure

    path = tmp_path / "file"
    path.write_bytes(b"earlier")
    path.chmod(0o400)  # as its draft then is, which Windows would not delete
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(raised):
        write_atomically(path, b"half")
    assert path.read_bytes() == b"earlier"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.skipif(os.name != "nt", reason="only Windows refuses to replace an open file")
def test_a_file_that_is_open_elsewhere_is_kept_and_the_cause_named(tmp_path):
    path = tmp_path / "file"
    path.write_bytes(b"earlier")
    with path.open("rb"), pytest.raises(XnnError, match="open in another program"):
        write_atomically(path, b"new")
    assert path.read_bytes() == b"earlier"
    assert list(tmp_path.iterdir()) == [path]


def test_a_folder_is_not_replaced(tmp_path):
    with pytest.raises(XnnError, match="folder"):
        write_atomically(tmp_path, b"")


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX links and permissions")
def test_links_and_permissions_are_kept(tmp_path):
    path, link = tmp_path / "file", tmp_path / "link"
    path.touch(mode=0o600)
    link.symlink_to(path)
    write_atomically(link, b"new")
    assert link.is_symlink()
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"new", 0o600)


def test_a_killed_runs_draft_is_removed_by_the_next(tmp_path):
    with subprocess.Popen([sys.executable, "-c", ""]) as ended:
        pass
    abandoned, live = (tmp_path / f".xnn-{pid}-00.part" for pid in (ended.pid, os.getpid()))
    abandoned.touch()
    with live.open("wb"):
        write_atomically(tmp_path / "model", b"")
    assert live.exists() and not abandoned.exists()
