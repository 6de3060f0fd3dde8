import pytest

from runmeter.errors import InvalidSettings, Unavailable
from runmeter.local.folder import POSTGRES, demo_folder, dev_folder


def test_without_a_path_the_data_is_deleted():
    with dev_folder(None) as folder:
        (folder / POSTGRES).mkdir()
    assert not folder.exists()


def test_a_folder_serves_one_stack_at_a_time(tmp_path):
    with demo_folder(tmp_path):
        (tmp_path / POSTGRES).mkdir()
        for claim in (dev_folder, demo_folder):
            with pytest.raises(Unavailable, match="in use by another"), claim(tmp_path):
                pass
    with dev_folder(tmp_path):
        assert (tmp_path / POSTGRES).exists()


@pytest.mark.parametrize("claim", [dev_folder, demo_folder])
def test_a_folder_of_the_users_is_left_alone(tmp_path, claim):
    (tmp_path / POSTGRES).mkdir()
    with pytest.raises(InvalidSettings, match="did not make"), claim(tmp_path):
        pass
    assert list(tmp_path.iterdir()) == [tmp_path / POSTGRES]


def test_the_demo_replaces_its_own_data_only(tmp_path):
    with demo_folder(tmp_path):
        (tmp_path / POSTGRES).mkdir()
    (tmp_path / "notes.txt").write_text("mine")
    with demo_folder(tmp_path):
        assert not (tmp_path / POSTGRES).exists()
        assert (tmp_path / "notes.txt").read_text() == "mine"


def test_the_demo_does_not_replace_the_data_of_dev(tmp_path):
    with dev_folder(tmp_path):
        (tmp_path / POSTGRES).mkdir()
    with pytest.raises(InvalidSettings, match="will not replace"), demo_folder(tmp_path):
        pass
    assert (tmp_path / POSTGRES).exists()


def test_a_folder_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InvalidSettings, match="Not a directory"), dev_folder(tmp_path / "file/d"):
        pass
