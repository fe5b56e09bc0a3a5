import numpy as np
import pytest

from gpoutlier import InputError
from gpoutlier.analysis.inference import sampling_options
from gpoutlier.analysis.inference.pipeline import prepare_data
from gpoutlier.analysis.inference.sampling_options import SamplingOptions, limit_cores_by_memory
from gpoutlier.analysis.preprocessing.dataset import build_dataset
from gpoutlier.models.options import ModelOptions


def limit_cores(monkeypatch, available_bytes):
    rng = np.random.default_rng(0)
    dataset = build_dataset(rng.normal(size=(1000, 2)), rng.normal(size=1000))
    data = prepare_data(dataset, ModelOptions(preset="neal"))  # A chain needs 64 MB.
    monkeypatch.setattr(sampling_options, "get_available_memory", lambda: available_bytes)
    return limit_cores_by_memory(data, SamplingOptions(cores=4)).cores


@pytest.mark.parametrize(("megabytes", "expected"), [(70, 1), (500, 1), (700, 2), (10_000, 4)])
def test_cores_are_limited_by_available_memory(monkeypatch, megabytes, expected):
    assert limit_cores(monkeypatch, megabytes * 10**6) == expected


def test_chain_that_exceeds_available_memory_is_rejected(monkeypatch):
    with pytest.raises(InputError, match=r"1,000 rows would need about 0\.1 GB"):
        limit_cores(monkeypatch, 10**7)
