"""Tests of the detector of stuck readings, and of the constant stretches that it must accept."""

import numpy as np
import pandas as pd
import pytest

from gpoutlier.analysis.preprocessing.dataset import build_dataset
from gpoutlier.analysis.preprocessing.row_filtering import RowStatus
from gpoutlier.analysis.preprocessing.screening import screen_dataset
from gpoutlier.analysis.preprocessing.stuck_values import detect_stuck_values
from gpoutlier.models.options import ModelOptions

ROW_COUNT = 600
TIMES = np.arange(ROW_COUNT)
SEEDS = range(20)


def generate_cycle(rng, period=48, noise=0.5):
    wave = np.sin(2 * np.pi * (TIMES / period + rng.random()))
    return 50 + 10 * wave + noise * rng.standard_normal(ROW_COUNT)


def generate_noise(rng):
    return 10 + 0.3 * rng.standard_normal(ROW_COUNT)


def generate_meter(rng, is_idle=False):
    return np.cumsum(np.where(is_idle, 0.0, rng.exponential(1.0, ROW_COUNT)))


def find_stuck_indices(X, y, preset="auto"):
    data = screen_dataset(build_dataset(X, y), ModelOptions(preset=preset))
    return np.flatnonzero(data.status == RowStatus.STUCK).tolist()


FAULTY_SERIES = {
    "cycle": generate_cycle,
    "rounded cycle": lambda rng: generate_cycle(rng).round(1),
    "white noise": generate_noise,
    "counts": lambda rng: rng.poisson(200, ROW_COUNT).astype(float),
    "random walk": lambda rng: np.cumsum(rng.standard_normal(ROW_COUNT)),
    "meter": generate_meter,
}
VALID_SERIES = {
    "on and off": lambda rng: np.where(TIMES % 150 < 30, 0.0, generate_noise(rng)),
    "zero at night": lambda rng: np.maximum(generate_cycle(rng) - 50, 0),
    "two nights": lambda rng: np.maximum(generate_cycle(rng, 300, 0.1) - 50, 0),
    "saturation": lambda rng: np.minimum(generate_cycle(rng, 600, 0.05), 59),
    "clipped peak": lambda rng: np.minimum(
        generate_noise(rng) + 100 * np.exp(-(((TIMES - 300) / 8) ** 2)), 60
    ),
    "no sales yet": lambda rng: rng.poisson(np.maximum(TIMES - 100, 0) / 20).astype(float),
    "launch": lambda rng: np.where(TIMES < 60, 0.0, generate_noise(rng)),
    "dry season": lambda rng: (
        rng.gamma(1, 4, ROW_COUNT) * (rng.random(ROW_COUNT) < 0.5) * (abs(TIMES - 300) > 50)
    ),
    "coarse rounding": lambda rng: generate_cycle(rng, 400, 0.1).round(),
    "noise-free rounding": lambda rng: generate_cycle(rng, 500, 0.0).round(1),
    "idle meter": lambda rng: generate_meter(rng, abs(TIMES - 300) < 20),
    "constant with outliers": lambda rng: np.where(
        rng.random(ROW_COUNT) < 0.04, generate_noise(rng), 5.0
    ),
    "set points": lambda rng: rng.random(ROW_COUNT)[np.cumsum(rng.random(ROW_COUNT) < 0.1)],
    "dead band": lambda rng: np.minimum(TIMES - 280, 0) + np.maximum(TIMES - 320, 0) ** 1.1,
    "low counts": lambda rng: rng.poisson(1.0, ROW_COUNT).astype(float),
}


@pytest.mark.parametrize("name", FAULTY_SERIES)
def test_repeats_are_stuck_but_the_first_reading_is_not(name):
    exact_count = 0
    for seed in SEEDS:
        y = FAULTY_SERIES[name](np.random.default_rng(seed))
        assert not detect_stuck_values(y).any()
        y[301:325] = y[300]
        exact_count += np.flatnonzero(detect_stuck_values(y)).tolist() == list(range(301, 325))
    # A value at the series' extreme resembles saturation, and a neighbor may tie by chance.
    assert exact_count >= len(SEEDS) - 3


@pytest.mark.parametrize("name", VALID_SERIES)
def test_valid_constant_stretches_are_not_stuck(name):
    for seed in SEEDS:
        assert not detect_stuck_values(VALID_SERIES[name](np.random.default_rng(seed))).any(), seed


@pytest.mark.parametrize("generate", [generate_noise, generate_cycle, generate_meter])
@pytest.mark.parametrize("rows", [range(300, 320), range(580, 600)])
def test_every_reading_of_a_dropout_is_stuck(generate, rows):
    y = generate(np.random.default_rng(0))
    y[rows] = 0.0
    assert np.flatnonzero(detect_stuck_values(y)).tolist() == list(rows)


def test_stretches_do_not_mask_each_other():
    y = generate_noise(np.random.default_rng(0))
    expected = np.zeros(ROW_COUNT, dtype=bool)
    for first, stop in [(50, 60), (62, 90), (200, 208), (350, 600)]:
        y[first:stop] = y[first]
        expected[first + 1 : stop] = True
    np.testing.assert_array_equal(detect_stuck_values(y), expected)


def test_screening_examines_each_category_in_time_order():
    rng = np.random.default_rng(0)
    y = np.column_stack([generate_cycle(rng), generate_cycle(rng)])
    y[101:120, 1] = y[100, 1]
    times = pd.date_range("2024-01-01", periods=ROW_COUNT, freq="h").repeat(2)
    frame = pd.DataFrame({"time": times, "site": ["a", "b"] * ROW_COUNT, "y": y.ravel()})
    frame = frame.sample(frac=1.0, random_state=0)
    assert sorted(frame.index[find_stuck_indices(frame, "y")]) == list(range(203, 240, 2))


def test_screening_requires_a_sequence_and_preset_auto():
    rng = np.random.default_rng(0)
    y = generate_cycle(rng)
    y[101:120] = y[100]
    order = rng.permutation(ROW_COUNT)
    assert find_stuck_indices(TIMES, y) == list(range(101, 120))
    assert not find_stuck_indices(TIMES, y, preset="neal")
    assert not find_stuck_indices(TIMES[order], y[order])
    assert not find_stuck_indices(TIMES // 20, y)
    assert not find_stuck_indices(np.column_stack([TIMES, order]), y)
