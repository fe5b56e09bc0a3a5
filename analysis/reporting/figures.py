"""Matplotlib figures that need no display and do not change pyplot's state."""

import io
import warnings
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.collections import Collection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

# The Okabe-Ito palette stays distinguishable under color blindness.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#222222", "#999999")
DEFAULT_WIDTH_INCHES = 9.5

_RASTER_DPI = 150
_MAX_VECTOR_POINTS = 300  # in one layer
_SVG_SETTINGS: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.image_inline": True,
    "svg.hashsalt": "gpoutlier",  # so that equal figures give equal text
    "agg.path.chunksize": 10_000,  # Agg fails on a very long path unless it is drawn in chunks.
}
_SVG_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))


class NotebookFigure(Figure):
    """A figure that a notebook displays even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def create_figure(width: float = DEFAULT_WIDTH_INCHES, height: float = 4.0) -> Figure:
    """Create a figure of `width` by `height` inches with a constrained layout."""
    return NotebookFigure(figsize=(width, height), layout="constrained")


def render_svg(figure: Figure) -> str:
    """Return an `<svg>` element whose size does not depend on the number of points.

    Large layers become embedded images. Text stays text, which the browser draws in its own fonts.
    """
    for axes in figure.axes:
        layers: list[Line2D | Collection] = [*axes.lines, *axes.collections]
        for layer in layers:
            if _count_points(layer) > _MAX_VECTOR_POINTS:
                layer.set_rasterized(True)
    document = io.StringIO()
    with mpl.rc_context(_SVG_SETTINGS), warnings.catch_warnings():
        # Matplotlib only measures the text, so its own font need not have the glyphs.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(document, format="svg", dpi=_RASTER_DPI, metadata=_SVG_METADATA)
    text = document.getvalue()
    return text[text.index("<svg") :]


def _count_points(layer: Line2D | Collection) -> int:
    if isinstance(layer, Line2D):
        return len(np.asarray(layer.get_xydata()))
    return len(np.asarray(layer.get_offsets())) + sum(map(len, layer.get_paths()))


def escape_label(text: object) -> str:
    """Escape the dollar signs in `text`, which Matplotlib would parse as mathtext delimiters."""
    return str(text).replace("$", r"\$")
