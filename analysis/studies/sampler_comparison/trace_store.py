"""The traces of a comparison on disk, from which an interrupted comparison resumes."""

from contextlib import suppress
from copy import replace
from importlib.metadata import version
from pathlib import Path

from gpoutlier.analysis.inference.sampling_options import SamplingOptions
from gpoutlier.analysis.parallel.result_cache import compute_digest, compute_source_digest
from gpoutlier.analysis.preprocessing.prepared_data import PreparedData
from gpoutlier.analysis.results.fit_result import Fit, load
from gpoutlier.custom_steps.sampler_names import COMPARED_SAMPLERS
from gpoutlier.models.errors import InputError

TABLE_FILE = "samplers.csv"
REPORT_FILE = "report.html"
_INCOMPLETE_DIRECTORY_NAME = "incomplete"
_DIGEST_ATTRIBUTE = "comparison_digest"
_SAMPLER_LIBRARIES = ("numba", "numpy", "pymc")


class TraceStore:
    """Traces that are saved with a digest of their data, their options and the code."""

    def __init__(self, output_directory: Path, data: PreparedData) -> None:
        self.output_directory = output_directory
        self._data = data
        self._incomplete_directory = output_directory / _INCOMPLETE_DIRECTORY_NAME
        # An incomplete comparison must not overwrite an earlier one.
        has_comparison = (output_directory / TABLE_FILE).exists()
        self.working_directory = self._incomplete_directory if has_comparison else output_directory

    def find_fit(self, options: SamplingOptions) -> Fit | None:
        """Return the uninterrupted fit that an earlier run saved for `options`, if there is one."""
        for directory in (self.output_directory, self._incomplete_directory):
            with suppress(InputError):
                fit = load(directory / format_trace_name(options.sampler))
                is_current = fit.idata.attrs.get(_DIGEST_ATTRIBUTE) == self._compute_digest(options)
                if is_current and not fit.idata.attrs["interrupted"]:
                    return fit
        return None

    def save_fit(self, fit: Fit, options: SamplingOptions) -> None:
        fit.idata.attrs[_DIGEST_ATTRIBUTE] = self._compute_digest(options)
        fit.save(self.working_directory / format_trace_name(options.sampler))

    def discard_incomplete_results(self) -> None:
        for name in (TABLE_FILE, REPORT_FILE, *map(format_trace_name, COMPARED_SAMPLERS)):
            with suppress(FileNotFoundError, NotADirectoryError):
                (self._incomplete_directory / name).unlink()
        with suppress(OSError):
            self._incomplete_directory.rmdir()

    def _compute_digest(self, options: SamplingOptions) -> str:
        options = replace(options, cores=1, progressbar=False, mp_ctx=None)
        code = (compute_source_digest(), [version(name) for name in _SAMPLER_LIBRARIES])
        return compute_digest((self._data.dataset, self._data.model_spec.options, options, code))


def format_trace_name(sampler: str) -> str:
    return f"{sampler}.nc"
