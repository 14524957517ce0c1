"""Atomic replacement of output files."""

import pytest

from bagboost.io.atomic_write import atomic_write, check_output_path


def test_write_preserves_the_symlink_and_its_target_mode(tmp_path):
    target = tmp_path / "target"
    link = tmp_path / "link"
    target.touch(0o600)
    link.symlink_to(target)
    with atomic_write(link) as file:
        file.write(b"new")
    assert link.is_symlink()
    assert target.read_bytes() == b"new"
    assert target.stat().st_mode & 0o777 == 0o600


def test_symlink_to_an_input_is_rejected(tmp_path):
    (target := tmp_path / "target").touch()
    (link := tmp_path / "link").symlink_to(target)
    with pytest.raises(FileExistsError, match="also an input"):
        check_output_path(link, [target])
