"""Self-contained HTML reports. Every string is escaped here, so input cannot inject markup."""

from html import escape
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from gpoutlier.analysis.reporting.figures import render_svg
from gpoutlier.analysis.reporting.formatting import format_number

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c1c1c; max-width: 66rem;
       margin: 2rem auto; padding: 0 1rem; }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #ddd; }
figure svg { width: 100%; height: auto; }
summary { cursor: pointer; margin: .8rem 0; color: #555; }
figure { margin: 1rem 0; }
figcaption { color: #555; font-size: .9rem; }
.table { overflow: auto; max-height: 42rem; }
table { border-collapse: collapse; font-size: .88rem; font-variant-numeric: tabular-nums; }
th, td { padding: .2rem .65rem; text-align: right; border-bottom: 1px solid #e4e4e4;
         white-space: nowrap; }
th { position: sticky; top: 0; background: #f4f4f4; }
.conclusion { padding: .6rem 1rem; border-left: 5px solid #009E73; background: #eef8f4; }
.conclusion.failure { border-color: #D55E00; background: #fdf0e7; }
"""
_MAX_CELL_LENGTH = 120


class HtmlReport:
    """An HTML page to which elements are appended in order."""

    def __init__(self, title: str) -> None:
        self._title = escape(title)
        self._elements = [f"<h1>{self._title}</h1>"]

    def add_heading(self, text: str) -> None:
        """Append a section heading."""
        self._elements.append(f"<h2>{escape(text)}</h2>")

    def add_paragraph(self, text: str) -> None:
        """Append a paragraph."""
        self._elements.append(f"<p>{escape(text)}</p>")

    def add_conclusion(self, text: str, is_success: bool = True) -> None:
        """Append a highlighted paragraph, which is green if `is_success` and red otherwise."""
        css_class = "conclusion" if is_success else "conclusion failure"
        self._elements.append(f'<p class="{css_class}">{escape(text)}</p>')

    def add_table(self, frame: pd.DataFrame, summary: str | None = None) -> None:
        """Append `frame` without its index. With a `summary`, it is collapsed under that text."""
        truncated = frame.map(_truncate_cell)
        html = truncated.to_html(index=False, border=0, float_format=format_number, na_rep="–")
        html = f'<div class="table">{html}</div>'
        if summary is not None:
            html = f"<details><summary>{escape(summary)}</summary>{html}</details>"
        self._elements.append(html)

    def add_figure(self, figure: Figure, caption: str) -> None:
        """Append `figure` as inline SVG, in which Matplotlib has escaped the text."""
        self._elements.append(
            f"<figure>{render_svg(figure)}<figcaption>{escape(caption)}</figcaption></figure>"
        )

    def write(self, path: Path) -> None:
        """Write the page to `path` as UTF-8."""
        path.write_text(
            '<!doctype html><html lang="en"><head><meta charset="utf-8">'
            '<meta name="viewport" content="width=device-width, initial-scale=1">'
            '<meta name="generator" content="gpoutlier">'
            f"<title>{self._title}</title><style>{_STYLE}</style></head><body>\n"
            + "\n".join(self._elements)
            + "\n</body></html>\n",
            encoding="utf-8",
        )


def _truncate_cell(cell: object) -> object:
    return cell[:_MAX_CELL_LENGTH] if isinstance(cell, str) else cell
