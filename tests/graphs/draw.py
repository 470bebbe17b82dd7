"""Redraws the graphs in docs/strategies.md: python -m tests.graphs.draw"""

import re
from pathlib import Path

from secondguess.agents.catalogue import make_strategy

PAGE = Path(__file__).parents[2] / "docs" / "strategies.md"


def drawing(name):
    edges = make_strategy(name).graph.get_graph().edges
    lines = sorted(f"    {e.source} {'-.->' if e.conditional else '-->'} {e.target}\n" for e in edges)
    body = "".join(lines).replace("__start__", "START([start])").replace("__end__", "END([decision])")
    return f"```mermaid\n%% {name}\ngraph LR\n{body}```"


def redrawn(page):
    return re.sub(r"```mermaid\n%% (\S+)\n.*?```", lambda block: drawing(block[1]), page, flags=re.DOTALL)


if __name__ == "__main__":
    PAGE.write_text(redrawn(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
