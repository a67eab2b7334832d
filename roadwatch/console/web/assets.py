"""Scripts, styles and the icon. Plotly's script, with MapLibre inside it, comes from its Python package."""

import gzip
import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from fastapi import APIRouter, Request, Response

from roadwatch.console.core import NotFoundError

router = APIRouter(include_in_schema=False)

_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_PLOTLY = "plotly.min.js"


@cache
def _files() -> dict[str, Path]:
    plotly = find_spec("plotly")  # found without importing it
    assert plotly is not None and plotly.origin is not None
    own = {file.name: file for file in (Path(__file__).parent / "static").iterdir()}
    return {**own, _PLOTLY: Path(plotly.origin).parent / "package_data" / _PLOTLY}


@cache
def asset_url(name: str) -> str:
    """It changes with the file, so browsers may keep what they fetch for good."""
    return f"/static/{name}?v={_files()[name].stat().st_mtime_ns:x}"


@cache
def plotly_style_ids() -> list[str]:
    """Unless elements with these ids exist, plotly injects map styles, which our content security policy refuses."""
    return re.findall(r'getElementById\("([0-9a-f]{64})"\)', _files()[_PLOTLY].read_text(encoding="utf-8"))


@cache
def _compressed(name: str) -> bytes:
    return gzip.compress(_files()[name].read_bytes(), compresslevel=4)


@router.get("/static/{name}")
def asset(request: Request, name: str) -> Response:
    if name not in _files():
        raise NotFoundError("There is no such file.")
    # A script imports another by its bare name, which stays the same when the file changes.
    caching = "max-age=31536000, immutable" if "v" in request.query_params else "no-cache"
    headers, media_type = {"cache-control": caching}, _TYPES[_files()[name].suffix]
    if "gzip" in request.headers.get("accept-encoding", ""):
        return Response(_compressed(name), 200, {**headers, "content-encoding": "gzip"}, media_type)
    return Response(_files()[name].read_bytes(), 200, headers, media_type)
