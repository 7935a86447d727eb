import pytest

from knnfast._base.files import whole_file


def test_a_writers_own_error_keeps_its_words(tmp_path):
    with pytest.raises(OSError, match=r"^encoder failed$"), whole_file(tmp_path / "out"):
        raise OSError("encoder failed")
    assert not list(tmp_path.iterdir())
