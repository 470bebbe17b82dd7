"""The page around any result's sections."""

import base64
import hashlib
from importlib.resources import files

from markupsafe import Markup

from secondguess.core.results import Result
from secondguess.reports.html.blocks import Lookup, fill
from secondguess.reports.html.catalogue import sections_of
from secondguess.reports.html.sophistication import sections_of_games


def render(result: Result, episode: Lookup) -> str:
    """One HTML file. Its policy allows our own style and script, and no request at all."""
    folder = files("secondguess.reports.html") / "templates"
    style, script = (Markup((folder / name).read_text("utf-8")) for name in ("report.css", "report.js"))
    policy = (
        "default-src 'none'; img-src data:; base-uri 'none'; form-action 'none';"
        f" style-src {_digest(style)}; script-src {_digest(script)}"
    )
    sections = [*sections_of_games(result, episode), *sections_of(result, episode)]
    return fill("page.html", result=result, sections=sections, style=style, script=script, policy=policy)


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
