import numpy as np
import pytest

from gpoutlier.analysis.parallel import result_cache
from gpoutlier.analysis.parallel.result_cache import compute_digest, compute_source_digest


def test_digest_distinguishes_arrays_with_the_same_repr():
    original = np.zeros(5000)
    changed = original.copy()
    changed[2500] = 1e-300
    assert compute_digest([original, "a"]) == compute_digest([original.copy(), "a"])
    values = (original, changed, original.reshape(2, -1), 1, "1")
    assert len({compute_digest(value) for value in values}) == len(values)


@pytest.mark.parametrize("directory", ["analysis", "custom_steps", "models"])
def test_source_digest_changes_with_a_nested_file(directory, tmp_path):
    path = tmp_path / directory / "outer" / "inner" / "module.py"
    path.parent.mkdir(parents=True)
    digests = set()
    for source in ("limit = 1", "limit = 2"):
        path.write_text(source)
        digests.add(compute_source_digest.__wrapped__(tmp_path))
    assert len(digests) == 2


def test_source_digest_reads_the_installed_package():
    for path in ("models/solvers/dense.py", "custom_steps/evidence/tmcmc.py", "analysis/fit.py"):
        assert (result_cache._PACKAGE_DIRECTORY / path).is_file()
