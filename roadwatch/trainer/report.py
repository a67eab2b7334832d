"""A report as one HTML file that needs no network. All text is escaped."""

import json
from collections.abc import Iterable, Mapping
from html import escape
from numbers import Integral, Real
from typing import Any, Self

import pandas as pd
from plotly.graph_objects import Figure
from plotly.io import to_json
from plotly.offline import get_plotlyjs

COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6b7280"]  # safe for colour blindness

_SHORT = 20  # characters; a column with no longer cell is never wrapped
_FONT = "system-ui, -apple-system, 'Segoe UI', Roboto, sans-serif"
_AXIS = {
    "gridcolor": "#e5e7eb",
    "zerolinecolor": "#cbd0d8",
    "automargin": True,
    "ticklabelstandoff": 5,
    "title": {"standoff": 10},
}
_THEME = {
    "colorway": COLOURS,
    "font": {"family": _FONT, "size": 13, "color": "#1f2937"},
    "margin": {"l": 50, "r": 20, "t": 45, "b": 45},
    "legend": {"orientation": "h", "y": 1.0, "yanchor": "bottom"},
    "title": {"x": 0, "y": 0.98, "font": {"size": 15}},
    "xaxis": _AXIS,
    "yaxis": _AXIS,
}
# Plotly interprets HTML tags, including links, in these properties.
_LABELS = {"x", "y", "name", "text", "hovertext", "customdata", "labels", "ticktext", "categoryarray"}
_POLICY = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data: blob:"
_STYLE = f"""
body {{ font: 15px/1.5 {_FONT}; color: #1f2937; background: #fff; max-width: 72rem; margin: 0 auto; padding: 2rem }}
h1 {{ font-size: 1.8rem; line-height: 1.2; margin: 0 0 1rem }}
h2 {{ font-size: 1.3rem; margin: 2.5rem 0 .6rem; padding-bottom: .3rem; border-bottom: 1px solid #d1d5db }}
h3 {{ font-size: 1.05rem; margin: 1.6rem 0 .4rem }}
p, li {{ max-width: 52rem; overflow-wrap: anywhere }}
li {{ margin: .25rem 0 }}
.warning {{ background: #fff7ed; border-left: 4px solid #d55e00; padding: .6rem 1rem }}
.table {{ overflow-x: auto; margin: .8rem 0 }}
table {{ border-collapse: collapse; font-size: .88rem }}
th, td {{ padding: .35rem .7rem; text-align: left; border-bottom: 1px solid #e5e7eb; vertical-align: top }}
th {{ background: #f3f4f6; font-weight: 600; vertical-align: bottom }}
td {{ white-space: pre-line }}
tbody tr:hover {{ background: #f9fafb }}
.short {{ white-space: nowrap }}
.number {{ text-align: right; font-variant-numeric: tabular-nums }}
@media print {{ tr, .figure {{ break-inside: avoid }} h2, h3 {{ break-after: avoid }} }}
"""
_DRAW = """
for (const data of document.querySelectorAll(".figure script")) {
  Plotly.newPlot(data.parentElement, {...JSON.parse(data.textContent), config: {responsive: true, displaylogo: false}});
}
"""


class Report:
    """Parts appear in the order they are added, and each method returns the report, so calls chain."""

    def __init__(self, title: str) -> None:
        self._title = escape(title)
        self._parts: list[str] = []
        self._has_figures = False

    def heading(self, text: str, level: int = 2) -> Self:
        return self._add(f"<h{level}>{escape(text)}</h{level}>")

    def text(self, text: str) -> Self:
        return self._add(f"<p>{escape(text)}</p>")

    def warning(self, text: str) -> Self:
        """A paragraph that the reader must not miss."""
        return self._add(f'<p class="warning">{escape(text)}</p>')

    def bullets(self, items: Iterable[str]) -> Self:
        return self._add("<ul>" + "".join(f"<li>{escape(item)}</li>" for item in items) + "</ul>")

    def table(self, frame: pd.DataFrame, formats: Mapping[str, str] | None = None) -> Self:
        """The frame without its index. `formats` holds a format specification by column, such as ".1%"."""
        head, columns = "", []
        for name, values in frame.items():
            style = ' class="number"' if values.dtype.kind in "iuf" else ""
            head += f"<th{style}>{escape(str(name))}</th>"
            specification = (formats or {}).get(str(name))
            cells = [_cell(value, specification) for value in values]
            style = style or (' class="short"' if all(len(cell) <= _SHORT for cell in cells) else "")
            columns.append([f"<td{style}>{escape(cell)}</td>" for cell in cells])
        body = "\n".join(f"<tr>{''.join(row)}</tr>" for row in zip(*columns, strict=True))
        return self._add(f'<div class="table"><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>')

    def figure(self, figure: Figure) -> Self:
        """The figure in the report's theme. Its labels show as plain text, with a newline as a line break."""
        plot = _with_plain_labels(json.loads(to_json(figure)))
        plot["layout"]["template"] = {"layout": _THEME}
        data = json.dumps(plot).replace("<", "\\u003c")
        self._has_figures = True
        return self._add(f'<div class="figure"><script type="application/json">{data}</script></div>')

    def html(self) -> str:
        scripts = f"<script>{get_plotlyjs()}</script><script>{_DRAW}</script>" if self._has_figures else ""
        body = "\n".join(self._parts)
        return (
            '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
            '<meta name="viewport" content="width=device-width, initial-scale=1">'
            f"<title>{self._title}</title><style>{_STYLE}</style></head>\n"
            f"<body><h1>{self._title}</h1>\n{body}\n{scripts}</body></html>\n"
        )

    def _add(self, part: str) -> Self:
        self._parts.append(part)
        return self


def _cell(value: Any, specification: str | None) -> str:
    if pd.isna(value) is True:
        return "–"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Real):
        return format(value, specification or ("," if isinstance(value, Integral) else ",.3f"))
    return str(value)


def _with_plain_labels(part: Any, is_label: bool = False) -> Any:
    if isinstance(part, dict):
        return {key: _with_plain_labels(value, key in _LABELS) for key, value in part.items()}
    if isinstance(part, list):
        return [_with_plain_labels(value, is_label) for value in part]
    if is_label and isinstance(part, str):
        return escape(part, quote=False).replace("\n", "<br>")
    return part
