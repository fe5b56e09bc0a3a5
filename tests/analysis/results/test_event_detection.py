import numpy as np

from gpoutlier.analysis.preprocessing.series_order import detect_gaps
from gpoutlier.analysis.results.event_detection import (
    rank_labels,
    select_top_indices,
)


def test_gap_is_detected_despite_repeated_values():
    x = np.append(np.arange(30.0), np.arange(100.0, 130.0)).repeat(2)
    assert np.flatnonzero(detect_gaps(x)).tolist() == [59]


def test_change_of_sampling_rate_is_not_a_gap():
    x = np.cumsum(np.append(np.full(100, 1.0), np.full(40, 60.0)))
    assert not detect_gaps(x).any()


def test_constant_predictor_has_no_gap():
    assert not detect_gaps(np.ones(5)).any()


def test_top_indices_keep_their_order():
    assert select_top_indices(np.array([5.0, 1.0, 9.0, 5.0]), 2).tolist() == [0, 2]


def test_labels_are_ranked_in_natural_order():
    assert rank_labels(["b 10", "b 9", "", "a 11"]).tolist() == [3, 2, 0, 1]
