"""What all panels share."""

from streamsim.interface.errors import printable

LINE, POINTS, ACCENT = "#1f5fa8", "#8a8f98", "#d1622b"


def short(name: str) -> str:
    """Names are text, so a dollar sign must not start a formula."""
    return printable(name if len(name) <= 32 else name[:31] + "…").replace("$", r"\$")
