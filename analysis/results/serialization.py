"""The saved format: reading a file, and the JSON description of a fit's data and model."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import xarray as xr

from gpoutlier.analysis.preprocessing.dataset import Dataset
from gpoutlier.analysis.preprocessing.feature_encoding import FeatureEncoder, FeatureSpec
from gpoutlier.analysis.preprocessing.prepared_data import PreparedData
from gpoutlier.analysis.preprocessing.response_bounds import ResponseBounds
from gpoutlier.analysis.preprocessing.transforms import Scaling
from gpoutlier.models.errors import InputError
from gpoutlier.models.kernels.basis import Covariate, Season, SeriesTerms
from gpoutlier.models.options import ModelOptions
from gpoutlier.models.specification import ModelSpec
from gpoutlier.models.terms.clock import LocalClock
from gpoutlier.models.terms.extension import ModelExtension
from gpoutlier.models.terms.noise_basis import CategoryBlock, CosineBlock, NoiseBlock, PhaseBlock
from gpoutlier.models.terms.power_transform import PowerTransform
from gpoutlier.models.terms.step_events import ShiftWindow, StepEvent

FORMAT_VERSION = 2
DESCRIPTION_ATTRIBUTE = "problem"

type Description = dict[str, Any]


def serialize_description(data: PreparedData) -> str:
    description = {
        "encoder": asdict(data.dataset.encoder),
        "model": asdict(data.model_spec),
        "scaling": asdict(data.scaling),
        "bounds": asdict(data.bounds),
    }
    description["model"]["options"]["kernel"] = data.model_spec.options.kernel_name
    return json.dumps(description)


def is_fit_tree(tree: Any) -> bool:
    return "gpoutlier_format" in getattr(tree, "attrs", ())


def read_prepared_data(tree: xr.DataTree) -> PreparedData:
    description = json.loads(tree.attrs[DESCRIPTION_ATTRIBUTE])
    if tree.attrs["gpoutlier_format"] == 1:
        description = _migrate_format_1(description)
    description = _convert_lists(description)
    table = tree["table"]
    encoder = description["encoder"]
    encoder["features"] = tuple(FeatureSpec(**feature) for feature in encoder["features"])
    y_error = table["y_error"].values if "y_error" in table else None
    scaling = Scaling(**description["scaling"])
    return PreparedData(
        Dataset(table["X"].values, table["y"].values, FeatureEncoder(**encoder), y_error),
        table["status"].values,
        table["original_row"].values - 1,
        scaling,
        _read_model_spec(description["model"]),
        scaling.transform_response(table["level"].values) if "level" in table else None,
        ResponseBounds(**description["bounds"]),
        blocks=table["block"].values if "block" in table else None,
    )


def _read_model_spec(model: Description) -> ModelSpec:
    model["options"] = ModelOptions(**model["options"])
    if extension := model.get("extension"):
        for key in ("noise_blocks", "offset_blocks"):
            extension[key] = tuple(map(_read_block, extension[key]))
        if extension["transform"]:
            extension["transform"] = PowerTransform(**extension["transform"])
        model["extension"] = ModelExtension(**extension)
    if terms := model.get("series_terms"):
        terms["seasons"] = tuple(Season(*each) for each in terms["seasons"])
        terms["events"] = tuple(StepEvent(*each) for each in terms["events"])
        terms["covariates"] = tuple(Covariate(*each) for each in terms["covariates"])
        terms["shift_windows"] = tuple(ShiftWindow(*each) for each in terms["shift_windows"])
        terms["clock"] = LocalClock(*terms["clock"])
        model["series_terms"] = SeriesTerms(**terms)
    return ModelSpec(**model)


def _read_block(block: Description) -> NoiseBlock:
    if "period" in block:
        block["clock"] = LocalClock(*block["clock"])
        return PhaseBlock(**block)
    return CategoryBlock(**block) if "frequencies" in block else CosineBlock(**block)


def _convert_lists(value: Any) -> Any:
    """Return parsed JSON with tuples in place of lists, as the dataclasses have them."""
    if isinstance(value, dict):
        return {key: _convert_lists(each) for key, each in value.items()}
    return tuple(map(_convert_lists, value)) if isinstance(value, list) else value


def _migrate_format_1(description: Description) -> Description:
    options = description["specification"]
    scaling = description["scaling"]
    pairs = zip(description["predictors"], description["kinds"], strict=True)
    return {
        "encoder": {
            "features": [{"name": name, "kind": kind} for name, kind in pairs],
            "target_name": description["target"],
            "has_names": description["named"],
        },
        "model": {
            "noise_floor": options.pop("noise_floor"),
            "options": options,
            "predictor_count": len(description["predictors"]),
        },
        "scaling": {
            "x_center": scaling["x_centre"],
            "x_scale": scaling["x_scale"],
            "y_center": scaling["y_centre"],
            "y_scale": scaling["y_scale"],
            "asinh_location": scaling["pivot"],
            "asinh_scale": scaling["knee"],
        },
        "bounds": {},
    }


def read_tree(path: Path) -> xr.DataTree:
    """Read the whole file into memory, so that it may be replaced afterwards."""
    if not path.is_file():
        raise InputError(f"There is no saved fit at {path}.")
    try:
        tree = xr.load_datatree(path, engine="h5netcdf")
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise InputError(f"{path} is damaged, or is not a netCDF file: {error}") from error
    version = tree.attrs.get("gpoutlier_format")
    if version is None:
        raise InputError(f"{path} is a netCDF file, but not a fit saved by gpoutlier.")
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{path} has format version {version}, but this gpoutlier reads versions up to "
            f"{FORMAT_VERSION}. Upgrade gpoutlier."
        )
    return tree
