"""Writing measured tables into the docs, between their markers."""

import re
from collections.abc import Sequence
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def publish(name: str, text: str) -> None:
    """Print `text`, and put it between <!-- name --> and <!-- /name --> in the docs."""
    print(f"\n{name}\n{text}", flush=True)
    section = re.compile(f"(<!-- {name} -->\n).*?(<!-- /{name} -->)", re.DOTALL)
    for page in DOCS.glob("*.md"):
        old = page.read_text(encoding="utf-8")
        if section.search(old):
            new = section.sub(lambda found: f"{found[1]}{text}\n{found[2]}", old)
            page.write_text(new, encoding="utf-8")


def figure(value: float) -> str:
    """Two significant digits."""
    return f"{value:,.0f}" if 10 <= abs(value) < 1e6 else f"{value:.2g}".replace("e-0", "e-")
