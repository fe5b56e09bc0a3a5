"""The options of every subcommand. This module imports no NumPy, so `--help` is fast."""

import argparse
import math
from collections.abc import Callable
from pathlib import Path

from gpoutlier.custom_steps.sampler_names import SAMPLERS
from gpoutlier.models.options import KERNELS, NOISES, PRESETS, SOLVERS

type Parser = argparse.ArgumentParser
type Subparsers = argparse._SubParsersAction[argparse.ArgumentParser]


DECIMAL_MARKS = {"point": ".", "comma": ","}


def create_integer_parser(minimum: int) -> Callable[[str], int]:
    """Return an argparse type that accepts decimal integers of at least `minimum`."""

    def parse_integer(text: str) -> int:
        if not text.isdecimal() or int(text) < minimum:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of {minimum} or more")
        return int(text)

    return parse_integer


def parse_probability(text: str) -> float:
    """Parse a number that lies strictly between 0 and 1."""
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 < value < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a probability between 0 and 1")
    return value


def parse_name_list(text: str) -> list[str]:
    """Split comma-separated `text` into stripped, non-empty names."""
    return [name.strip() for name in text.split(",") if name.strip()]


def build_parser() -> Parser:
    """Return the parser of the `gpoutlier` command. It stores the subcommand in `command`."""
    parser = argparse.ArgumentParser(
        prog="gpoutlier",
        description="Gaussian-process regression that says which observations are outliers.",
    )
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    _add_fit_command(subparsers)
    _add_predict_command(subparsers)
    _add_compare_samplers_command(subparsers)
    _add_compare_models_command(subparsers)
    _add_simulate_command(subparsers)
    _add_calibrate_command(subparsers)
    _add_command(
        subparsers, "resample", "Show sampling importance resampling at work, and failing."
    )
    _add_anneal_command(subparsers)
    return parser


def _add_fit_command(subparsers: Subparsers) -> None:
    parser = _add_command(subparsers, "fit", "Fit a table, and report which rows are outliers.")
    _add_data_options(parser, is_optional=False)
    _add_model_options(parser, default_preset="auto")
    parser.add_argument("--kernel", help=f"{', '.join(KERNELS)}; the default depends on the preset")
    parser.add_argument("--noise", choices=NOISES, default="outlier", help="default: outlier")
    _add_auto_preset_options(parser)
    parser.add_argument("--sampler", choices=SAMPLERS, default="fast", help="default: fast")
    _add_sampling_options(parser, default_draws="until converged")
    _add_integer_option(parser, "--max-draws", "limit on the draws for each chain")
    _add_cutoff_option(parser, "default: 0.5")
    parser.add_argument("--by", metavar="COLUMN", help="fit each group of rows separately")
    _add_scheduler_option(parser)


def _add_predict_command(subparsers: Subparsers) -> None:
    summary = "Predict at new rows from a saved fit."
    parser = _add_command(subparsers, "predict", summary, writes_file=True, has_seed=False)
    parser.add_argument("fit", type=Path, metavar="DIR", help="output directory of `gpoutlier fit`")
    parser.add_argument(
        "new", type=Path, nargs="?", metavar="NEW", help="table with the same predictors"
    )
    modes = parser.add_mutually_exclusive_group()
    modes.add_argument(
        "--horizon", metavar="LENGTH", help="forecast a series this far, such as 7d, without NEW"
    )
    modes.add_argument(
        "--fill-gaps", action="store_true", help="write a series on its regular grid, without NEW"
    )
    modes.add_argument(
        "--sequential", action="store_true", help="score each row of NEW given the earlier ones"
    )
    parser.add_argument(
        "--by", metavar="COLUMN", help="the column of groups; default: that of `fit --by`"
    )
    _add_error_option(parser, "default: the fit's, if NEW has it")
    _add_cutoff_option(parser, "default: the fit's")
    _add_reader_options(parser)


def _add_compare_samplers_command(subparsers: Subparsers) -> None:
    summary = "Compare the samplers with each other and with NUTS."
    parser = _add_command(subparsers, "compare-samplers", summary)
    _add_data_options(parser, is_optional=True)
    _add_model_options(parser, default_preset="neal")
    _add_list_option(parser, "--samplers", "default: all seven")
    _add_sampling_options(parser, default_draws="what each sampler needs")
    parser.add_argument(
        "--study",
        action="store_true",
        help="compare the proposals over many simulated problems, in place of one data set",
    )
    _add_integer_option(parser, "--replications", "data sets at each point of --study", minimum=2)
    _add_scheduler_option(parser)


def _add_compare_models_command(subparsers: Subparsers) -> None:
    summary = "Rank noise models and kernels by evidence and LOO."
    parser = _add_command(subparsers, "compare-models", summary)
    _add_data_options(parser, is_optional=True)
    _add_model_options(parser, default_preset="auto")
    _add_auto_preset_options(parser)
    _add_list_option(parser, "--noises", f"of {', '.join(NOISES)}")
    _add_list_option(parser, "--kernels", f"of {', '.join(KERNELS)}")
    _add_cores_option(parser)


def _add_simulate_command(subparsers: Subparsers) -> None:
    summary = "Write synthetic data with outliers."
    parser = _add_command(subparsers, "simulate", summary, writes_file=True)
    _add_integer_option(parser, "--rows", "default: %(default)s", default=1100)
    _add_integer_option(parser, "--predictors", "default: %(default)s", default=5)


def _add_calibrate_command(subparsers: Subparsers) -> None:
    summary = "Check the sampler by simulation-based calibration."
    parser = _add_command(subparsers, "calibrate", summary)
    _add_integer_option(parser, "--replications", "for each case", minimum=2)
    _add_list_option(
        parser, "--cases", "neal, auto, state-space, terms, state-space-terms, seasons"
    )
    _add_cores_option(parser)
    _add_scheduler_option(parser)


def _add_anneal_command(subparsers: Subparsers) -> None:
    summary = "Compare annealing schedules on a least-squares problem."
    parser = _add_command(subparsers, "anneal", summary)
    _add_integer_option(parser, "--runs", "runs for each schedule", minimum=2)
    _add_integer_option(parser, "--steps", "steps before a run is censored")


def _add_command(
    subparsers: Subparsers,
    name: str,
    summary: str,
    *,
    writes_file: bool = False,
    has_seed: bool = True,
) -> Parser:
    """Add a subcommand whose --out is a directory, or a file if `writes_file` is true."""
    parser = subparsers.add_parser(name, help=summary, description=summary)
    parser.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="FILE" if writes_file else "DIR",
        help="output file" if writes_file else "output directory",
    )
    if has_seed:
        _add_integer_option(parser, "--seed", "default: %(default)s", minimum=0, default=0)
    return parser


def _add_data_options(parser: Parser, *, is_optional: bool) -> None:
    help_text = "CSV, text, workbook, Parquet or JSON Lines table, or - for standard input"
    if is_optional:
        help_text += "; default: simulated data"
    parser.add_argument(
        "data", type=Path, nargs="?" if is_optional else None, metavar="DATA", help=help_text
    )
    _add_reader_options(parser)
    parser.add_argument(
        "--target",
        metavar="NAME",
        help="the response; default: the last column of measured numbers",
    )
    _add_list_option(
        parser,
        "--predictors",
        "default: the other numbers, dates, times and repeated labels, but no identifiers",
    )
    _add_list_option(parser, "--categorical", "predictors whose numbers are labels")
    _add_error_option(parser, "default: a column that is named for it")
    parser.add_argument(
        "--train", type=create_integer_parser(1), metavar="N", help="fit the first N rows"
    )


def _add_reader_options(parser: Parser) -> None:
    parser.add_argument(
        "--sheet", metavar="NAME", help="a workbook's sheet; default: the first with a table"
    )
    parser.add_argument(
        "--decimal", choices=DECIMAL_MARKS, help="the decimal mark; default: detected"
    )


def _add_cutoff_option(parser: Parser, default_text: str) -> None:
    parser.add_argument(
        "--cutoff",
        type=parse_probability,
        metavar="P",
        help=f"flag the rows whose outlier probability is above P; {default_text}",
    )


def _add_error_option(parser: Parser, default_text: str) -> None:
    parser.add_argument(
        "--error", metavar="COLUMN", help=f"standard error of the response; {default_text}"
    )


def _add_model_options(parser: Parser, *, default_preset: str) -> None:
    parser.add_argument(
        "--preset", choices=PRESETS, default=default_preset, help="default: %(default)s"
    )
    parser.add_argument(
        "--nu", type=float, default=4.0, help="degrees of freedom of Student-t noise; default: 4"
    )
    parser.add_argument(
        "--no-bend", dest="bend", action="store_false", help="never transform a skewed response"
    )


def _add_auto_preset_options(parser: Parser) -> None:
    help_text = "dense never approximates a large table; default: auto"
    parser.add_argument("--solver", choices=SOLVERS, default="auto", help=help_text)
    parser.add_argument(
        "--period",
        dest="periods",
        metavar="A,B",
        help="a series' seasons, such as 1d,7d, or none; default: found from the data",
    )


def _add_sampling_options(parser: Parser, *, default_draws: str) -> None:
    _add_integer_option(parser, "--chains", "default: 4")
    _add_integer_option(parser, "--draws", f"for each chain; default: {default_draws}")
    _add_integer_option(parser, "--tune", "warm-up iterations for each chain", minimum=0)
    parser.add_argument(
        "--threshold",
        type=float,
        help="residual samplers only: propose outliers beyond this many sds",
    )
    parser.add_argument(
        "--confidence",
        type=float,
        help="residual samplers only: probability of following that rule",
    )
    _add_cores_option(parser)


def _add_cores_option(parser: Parser) -> None:
    _add_integer_option(parser, "--cores", "processes to use")


def _add_scheduler_option(parser: Parser) -> None:
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")


def _add_integer_option(
    parser: Parser, option: str, help_text: str, *, minimum: int = 1, default: int | None = None
) -> None:
    parser.add_argument(
        option, type=create_integer_parser(minimum), default=default, help=help_text
    )


def _add_list_option(parser: Parser, option: str, help_text: str) -> None:
    parser.add_argument(option, type=parse_name_list, metavar="A,B", help=help_text)
