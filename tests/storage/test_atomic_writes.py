"""A write leaves the whole file or nothing, and replaces nothing unasked."""

import errno
import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest
from file_samples import encoded, noise, picture_of

from pksvd_cli.files import images
from pksvd_cli.storage.atomic import OutputError, atomic_write, remove_leftovers, write_bytes

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX limits, signals and modes")


@contextmanager
def room_for(size):
    """Writes come up short and then fail, as they do on a full disk."""
    import resource

    original = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, original[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original)


@pytest.mark.parametrize("hard_links", [True, False])
def test_a_file_that_appears_meanwhile_is_not_replaced(tmp_path, monkeypatch, hard_links):
    def refuse(*_):
        raise OSError(errno.EPERM, "no hard links here")

    if not hard_links:
        monkeypatch.setattr(os, "link", refuse)
    target = tmp_path / "a.png"
    with pytest.raises(OutputError, match="already exists"), atomic_write(target) as stream:
        stream.write(b"ours")
        write_bytes(target, b"theirs")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"theirs"]
    write_bytes(target, b"ours", overwrite=True)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"ours"]


def test_an_interrupt_leaves_the_old_file_and_nothing_else(tmp_path):
    write_bytes(tmp_path / "a", b"old")
    with pytest.raises(KeyboardInterrupt), atomic_write(tmp_path / "a", overwrite=True) as stream:
        stream.write(b"half")
        raise KeyboardInterrupt
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


@posix_only
@pytest.mark.parametrize("missing", [1, 1000])
@pytest.mark.parametrize("extension", ["png", "tif", "jpg", "webp", "bmp", "gif", "pgm", "npy"])
def test_a_disk_that_fills_is_noticed_even_at_the_last_byte(tmp_path, extension, missing):
    picture = picture_of(noise((48, 48)))
    size = len(encoded(picture, extension))
    with pytest.raises(OutputError, match=r"cannot write .*a\."), room_for(size - missing):
        images.write(picture, tmp_path / f"a.{extension}")
    assert list(tmp_path.iterdir()) == []
    images.write(picture, tmp_path / f"a.{extension}")
    assert (tmp_path / f"a.{extension}").read_bytes() == encoded(picture, extension)


@posix_only
def test_a_killed_write_leaves_only_a_hidden_file_that_can_be_found(tmp_path):
    code = """
import os, signal, sys
from pksvd_cli.storage.atomic import atomic_write
with atomic_write(sys.argv[1]):
    os.kill(os.getpid(), signal.SIGKILL)
"""
    assert subprocess.run([sys.executable, "-c", code, tmp_path / "a.png"]).returncode == -signal.SIGKILL
    remove_leftovers([tmp_path / "other.png"])
    (leftover,) = tmp_path.iterdir()
    assert leftover.name.startswith(".")
    remove_leftovers([tmp_path / "a.png"])
    assert list(tmp_path.iterdir()) == []


@posix_only
def test_new_folders_the_longest_name_and_the_umask(tmp_path):
    target = tmp_path / "new" / ("a" * 251 + ".png")
    previous = os.umask(0o027)
    try:
        write_bytes(target, b"x")
    finally:
        os.umask(previous)
    assert target.stat().st_mode & 0o777 == 0o640
