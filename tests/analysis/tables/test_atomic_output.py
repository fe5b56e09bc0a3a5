import pytest

from gpoutlier.analysis.tables.atomic_output import stage_directory, stage_file
from gpoutlier.models.errors import InputError


def test_failed_block_removes_new_output_directory(tmp_path):
    with pytest.raises(RuntimeError), stage_file(tmp_path / "out/result.csv") as staging_path:
        staging_path.write_text("partial")
        raise RuntimeError
    assert not any(tmp_path.iterdir())


def test_no_file_moves_if_one_destination_is_a_directory(tmp_path):
    (tmp_path / "a.csv").write_text("earlier")
    (tmp_path / "b.csv").mkdir()
    with pytest.raises(InputError, match="is a directory"), stage_directory(tmp_path) as staging:
        (staging / "a.csv").write_text("new")
        (staging / "b.csv").write_text("new")
    assert (tmp_path / "a.csv").read_text() == "earlier"
