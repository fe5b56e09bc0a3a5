"""Seeded tables with planted outliers, one for each kind of data that preset `auto` must handle."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

import gpoutlier

SHORT_RUN = {"draws": 100, "tune": 60, "chains": 2, "cores": 1, "seed": 0, "progressbar": False}


class GeneratedTable(NamedTuple):
    frame: pd.DataFrame  # the response is the column "y"
    outlier_rows: list[int]
    max_false: int = 2
    max_missed: int = 0


GENERATORS: dict[str, Callable[[np.random.Generator], GeneratedTable]] = {}


def register_generator(generate):
    GENERATORS[generate.__name__.removeprefix("generate_")] = generate
    return generate


def generate_table(name, seed=0):
    return GENERATORS[name](np.random.default_rng(seed))


def fit_briefly(X, y="y", **options):
    return gpoutlier.fit(X, y, **SHORT_RUN | options)


def get_flagged_rows(fit):
    return np.flatnonzero(fit.outlier_probability > 0.5).tolist()


def assert_flags_match(fit, table):
    flagged_rows = set(get_flagged_rows(fit))
    missed_rows = sorted(set(table.outlier_rows) - flagged_rows)
    false_rows = sorted(flagged_rows - set(table.outlier_rows))
    assert len(missed_rows) <= table.max_missed, f"missed: {missed_rows}"
    assert len(false_rows) <= table.max_false, f"falsely flagged: {false_rows}"


def build_frame(X, y):
    X = np.reshape(X, (len(y), -1))
    return pd.DataFrame(X).add_prefix("x").assign(y=y)


def contaminate(rng, y, fraction, noise_sd, signs=(-1, 1)):
    """Shift `fraction` of `y` in place by 12 to 30 times `noise_sd`, and return those rows."""
    rows = np.sort(rng.choice(len(y), round(fraction * len(y)), replace=False))
    y[rows] += noise_sd * rng.uniform(12, 30, len(rows)) * rng.choice(signs, len(rows))
    return rows.tolist()


@register_generator
def generate_three_machines(rng):
    machine = rng.choice(["lathe", "mill", "press"], 90)
    load = rng.uniform(100, 900, 90)
    machine[[10, 40]] = "lathe"
    offsets = pd.Series(machine).map({"lathe": 0, "mill": 14, "press": -9}).to_numpy()
    y = 50 + offsets + 6 * np.sin(load / 150) + 0.5 * rng.normal(size=90)
    y[[10, 40]] += [14, -9]
    return GeneratedTable(pd.DataFrame({"machine": machine, "load": load, "y": y}), [10, 40], 1)


@register_generator
def generate_growth_curves(rng):
    plant = np.repeat(np.arange(12), 9)
    day = np.tile(np.arange(9) * 3.0, 12)
    rates = 0.1 + 0.02 * rng.normal(size=12)
    y = 20 * np.exp(rates[plant] * day + 0.03 * rng.normal(size=108))
    y[[22, 67]] *= [1.8, 0.5]
    frame = pd.DataFrame({"plant": [f"p{each}" for each in plant], "day": day, "y": y})
    return GeneratedTable(frame, [22, 67])


@register_generator
def generate_sites_over_time(rng):
    site = rng.choice(["north", "south", "east"], 2400)
    site[[300, 1700]] = "north"
    hours = np.arange(2400.0)
    offsets = pd.Series(site).map({"north": 0, "south": 4, "east": -3}).to_numpy()
    y = 15 + offsets + 3 * np.sin((hours / 150) ** 1.3) + 0.3 * rng.normal(size=2400)
    y[[300, 1700]] += [4, -3]
    time = pd.Timestamp("2024-01-01") + pd.to_timedelta(hours, "h")
    return GeneratedTable(pd.DataFrame({"time": time, "site": site, "y": y}), [300, 1700])


@register_generator
def generate_opposite_curves(rng):
    """The categories share no curve, and there are too many rows for the dense solver."""
    alloy = rng.choice(3, 900, p=[0.6, 0.3, 0.1])
    x = rng.uniform(0, 10, 900)
    y = np.choose(alloy, [np.sin(x), 0.3 * x, -2 * np.sin(x)]) + 0.1 * rng.normal(size=900)
    rows = contaminate(rng, y, 0.01, 0.1)
    frame = pd.DataFrame({"alloy": np.array(["a", "b", "c"])[alloy], "x": x, "y": y})
    return GeneratedTable(frame, rows)


@register_generator
def generate_unusual_design(rng):
    """Every row of one design is far from the trend of the other designs, yet is not wrong."""
    design = rng.integers(12, size=180)
    properties = rng.normal(size=(12, 3))
    settings = rng.uniform(size=(180, 2))
    y = 3 * properties[design, 0] + settings[:, 0] + 1.5 * (design == 4)
    y += 0.05 * rng.normal(size=180)
    rows = contaminate(rng, y, 0.1, 0.15)
    return GeneratedTable(build_frame(np.hstack([properties[design], settings]), y), rows)


@register_generator
def generate_noise_by_category(rng):
    sensor = np.tile(["precise", "coarse"], 70)
    x = rng.uniform(0, 5, 140)
    y = np.cos(x) + np.where(sensor == "precise", 0.03, 0.5) * rng.normal(size=140)
    y[[20, 90]] += [0.6, -0.6]
    return GeneratedTable(pd.DataFrame({"sensor": sensor, "x": x, "y": y}), [20, 90])


@register_generator
def generate_noise_step(rng):
    x = np.sort(rng.uniform(-40, 40, 260))
    y = 300 + 40 * np.cos(x / 12) + np.where(x < -10, 12, 1.2) * rng.normal(size=260)
    y[[160, 230]] += [18, -18]
    return GeneratedTable(build_frame(x, y), [160, 230], 4)


@register_generator
def generate_noise_by_level(rng):
    X = rng.uniform(0, 1, (130, 3))
    X[[5, 60]] = [[0.15, 0.2, 0.5], [0.2, 0.1, 0.3]]
    level = 2 + 30 * X[:, 0] * (0.5 + X[:, 1])
    y = level * (1 + 0.07 * rng.normal(size=130))
    y[[5, 60]] += 5
    return GeneratedTable(build_frame(X, y), [5, 60])


@register_generator
def generate_error_bars(rng):
    x = np.sort(rng.uniform(0, 30, 120))
    errors = np.where(rng.random(120) < 0.2, 0.4, 0.03)
    errors[[15, 80]] = 0.03
    y = 12 + np.sin(x / 4) + errors * rng.normal(size=120)
    y[[15, 80]] += [0.45, -0.45]
    return GeneratedTable(build_frame(x, y).assign(y_err=errors), [15, 80], 1)


@register_generator
def generate_growth_with_faults(rng):
    x = np.linspace(0, 7, 110)
    y = 3 * np.exp(x + 0.06 * rng.normal(size=110))
    y[[12, 40, 70, 95]] *= [4, 0, 0.3, 0]
    return GeneratedTable(build_frame(x, y), [12, 40, 70, 95], 1)


@register_generator
def generate_peak_with_faults(rng):
    x = np.linspace(400, 700, 180)
    y = 5 + 400 * np.exp(-(((x - 520) / 14) ** 2)) + 0.5 * rng.normal(size=180)
    y[[20, 150]] = [0, 25]
    return GeneratedTable(build_frame(x, y), [20, 150], 3)


@register_generator
def generate_skewed_table(rng):
    X = rng.normal(size=(140, 3))
    y = np.exp(5 + 1.3 * X[:, 0] + 0.6 * X[:, 1] + 0.2 * rng.normal(size=140))
    y[[9, 77]] *= [12, 0.08]
    return GeneratedTable(build_frame(X, y), [9, 77])


@register_generator
def generate_dilution_series(rng):
    dose = np.repeat(1e-9 * 3.0 ** np.arange(12), 4)
    y = 100 / (1 + dose / 4e-7) + 2 * rng.normal(size=48)
    y[[6, 25]] += [-30, 30]
    return GeneratedTable(build_frame(dose, y), [6, 25], 1)


@register_generator
def generate_solar_power(rng):
    hours = np.arange(0, 120, 0.5)
    daylight = np.maximum(np.sin(2 * np.pi * (hours - 6) / 24), 0).round(9)
    y = np.maximum(3200 * daylight + 50 * (daylight > 0) * rng.normal(size=240), 0)
    y[[72, 146]] = [0, 1500]  # a zero at noon and a spike at night
    return GeneratedTable(build_frame(hours, y), [72, 146], 3)


@register_generator
def generate_saturation(rng):
    x = np.linspace(0, 14, 170)
    y = np.minimum(700 + 500 * np.sin(x) + 15 * rng.normal(size=170), 1023)
    y[[19, 57]] = [700, 1023]  # a drop within the plateau and a saturated value in a trough
    return GeneratedTable(build_frame(x, y), [19, 57], 3)


@register_generator
def generate_rainfall(rng):
    y = np.where(rng.random(300) < 0.6, 0, rng.gamma(0.9, 6, 300)).round(1)
    y[120] = 400
    return GeneratedTable(build_frame(np.arange(300), y), [120], 6)


@register_generator
def generate_small_counts(rng):
    x = np.arange(220)
    y = rng.poisson(0.3 + 2.5 * np.sin(x / 45) ** 2).astype(float)
    y[140] = 18
    return GeneratedTable(build_frame(x, y), [140], 4)


@register_generator
def generate_late_counts(rng):
    x = np.arange(260)
    y = rng.poisson(0.02 + np.maximum(x - 150, 0) / 4).astype(float)
    y[200] = 75
    return GeneratedTable(build_frame(x, y), [200], 8)


@register_generator
def generate_dropouts(rng):
    x = np.sort(rng.uniform(0, 50, 110))
    y = 230 + 6 * np.sin(x / 6) + rng.normal(size=110)
    rows = np.sort(rng.choice(110, 28, replace=False))
    y[rows] = 0
    return GeneratedTable(build_frame(x, y), rows.tolist())


@register_generator
def generate_detection_limits(rng):
    x = np.linspace(0, 12, 100)
    values = 4 * np.exp(-x / 2.2 + 0.12 * rng.normal(size=100))
    values[[10, 88]] = [0, 1.5]
    y = [f"{value:.3f}" if value >= 0.1 else "<0.1" for value in values]
    return GeneratedTable(build_frame(x, y), [10, 88])


@register_generator
def generate_contaminated_curve(rng):
    x = rng.uniform(0, 800, 120)
    y = 40 * np.cos(x / 110) + 2 * rng.normal(size=120)
    rows = contaminate(rng, y, 0.42, 2)
    return GeneratedTable(build_frame(x, y), rows, 5, 2)


@register_generator
def generate_one_sided_contamination(rng):
    x = np.linspace(0, 1, 240)
    y = np.sin(9 * x) + 0.08 * rng.normal(size=240)
    rows = contaminate(rng, y, 0.38, 0.08, signs=[-1])
    return GeneratedTable(build_frame(x, y), rows, 6, 2)


@register_generator
def generate_contaminated_table(rng):
    X = rng.uniform(-1, 1, (150, 3))
    y = 2 * X[:, 0] + np.sin(2 * X[:, 1]) + 0.1 * rng.normal(size=150)
    rows = contaminate(rng, y, 0.35, 0.1)
    return GeneratedTable(build_frame(X, y), rows, 5, 2)


@register_generator
def generate_one_sided_table(rng):
    X = rng.normal(size=(140, 4))
    y = X @ [1.0, -2.0, 0.5, 0.0] + 0.2 * rng.normal(size=140)
    rows = contaminate(rng, y, 0.4, 0.2, signs=[1])
    return GeneratedTable(build_frame(X, y), rows, 5, 2)


@register_generator
def generate_wrong_units(rng):
    """Six adjacent rows of a short, smooth series are recorded in another unit."""
    x = np.arange(26.0)
    y = 5 + 1.2 * x + 0.5 * rng.normal(size=26)
    y[15:21] *= 7
    return GeneratedTable(build_frame(x, y), list(range(15, 21)))


@register_generator
def generate_on_off_signal(rng):
    x = np.arange(240)
    y = np.where(x % 60 < 18, 48 + 0.05 * rng.normal(size=240), 0)
    return GeneratedTable(build_frame(x, y), [])


@register_generator
def generate_top_dose(rng):
    dose = np.repeat([0, 1, 2, 4, 8, 16], 3)
    y = np.repeat([2, 2.1, 2.3, 2.8, 5, 900], 3) * (1 + 0.04 * rng.normal(size=18))
    return GeneratedTable(build_frame(dose, y), [], 1)


@register_generator
def generate_price_in_nines(rng):
    price = np.repeat([19, 49, 99, 149, 299, 999], 7)
    y = 400 * price**-0.5 + rng.normal(size=42)
    return GeneratedTable(build_frame(price, y), [], 1)


@register_generator
def generate_integer_replicates(rng):
    x = np.repeat(np.arange(6), 25)
    y = np.round(20 + 1.5 * x + 0.45 * rng.normal(size=150))
    y[[30, 101]] += [6, -6]
    return GeneratedTable(build_frame(x, y), [30, 101], 3)
