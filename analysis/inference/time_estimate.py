"""A message on what is about to be fitted, and roughly how long that takes."""

from gpoutlier.analysis.inference.large_tables.approximate_fit import is_large_table
from gpoutlier.analysis.preprocessing.prepared_data import PreparedData
from gpoutlier.models.solvers.selection import select_solver

# These were fitted to the timings in docs/benchmarks.md, on one core. Work is in factorizations,
# and their cost in the microseconds of `Solver.cost`.
_BASE_WORK = 6_000
_WORK_PER_PARAMETER = 1_300
_OVERHEAD_PER_PREDICTOR = 80.0
_MAX_OVERHEAD = 400.0
_LARGE_TABLE_SECONDS = 30.0
_LARGE_TABLE_SECONDS_PER_ROW = 0.0015
_MAX_SPEEDUP = 3.0
_SPEEDUP_PER_CORE = 0.7
# The terms that will be selected, and how the chains mix, cause this range.
_RANGE_FACTORS = (0.5, 4.0)
_MIN_UPPER_SECONDS = 10.0
_MIN_REVISION_RATIO = 3.0


def describe_work(data: PreparedData, cores: int) -> str:
    """Describe the fit of `data`, whose terms are not yet selected."""
    duration = _format_range(_estimate_seconds(data, cores))
    return (
        f"Fitting {len(data.fitted_rows):,} rows on {data.model_spec.predictor_count} "
        f"predictor(s). With default sampling, that takes {duration}, plus any compilation on "
        "first use."
    )


def describe_added_work(plain: PreparedData, selected: PreparedData, cores: int) -> str | None:
    """Return a new estimate, if the selected terms take much longer than `describe_work` said."""
    seconds = _estimate_seconds(selected, cores)
    min_seconds = max(_MIN_REVISION_RATIO * _estimate_seconds(plain, cores), _MIN_UPPER_SECONDS)
    if seconds < min_seconds:
        return None
    return f"The selected terms take longer: {_format_range(seconds)} from now."


def _estimate_seconds(data: PreparedData, cores: int) -> float:
    model_spec = data.model_spec
    if is_large_table(data):
        seconds = _LARGE_TABLE_SECONDS + _LARGE_TABLE_SECONDS_PER_ROW * len(data.fitted_rows)
    else:
        cost = select_solver(model_spec.kernel_spec, data.inputs).cost
        cost += min(_OVERHEAD_PER_PREDICTOR * len(model_spec.kernel_columns), _MAX_OVERHEAD)
        parameter_count = sum(spec.size for spec in model_spec.parameter_specs)
        seconds = 1e-6 * cost * (_BASE_WORK + _WORK_PER_PARAMETER * parameter_count)
    return seconds / min(1.0 + _SPEEDUP_PER_CORE * (cores - 1), _MAX_SPEEDUP)


def _format_range(seconds: float) -> str:
    lower, upper = (factor * seconds for factor in _RANGE_FACTORS)
    if upper < _MIN_UPPER_SECONDS:
        return "a few seconds"
    return f"roughly {_format_duration(lower)} to {_format_duration(upper)}"


def _format_duration(seconds: float) -> str:
    """Round to one significant digit, in a unit that keeps the number small."""
    unit, length = ("h", 3600) if seconds > 5400 else ("min", 60) if seconds > 90 else ("s", 1)
    return f"{float(f'{seconds / length:.1g}'):,.0f} {unit}"
