"""What the charts have in common. A chart is the plain JSON that plotly.js draws."""

import html
from typing import Any

from ort_profiles.text import printable

Chart = dict[str, Any]

EARLIER, MUTED = "#0072b2", "#8a94a0"
TONES = {"worse": "#d55e00", "better": "#009e73", "neutral": "#6b7785"}


def plain(text: str, longest: int = 200) -> str:
    """A text that is safe as a label, where Plotly reads a subset of HTML."""
    text = printable(text)
    return html.escape(text if len(text) <= longest else f"{text[: longest - 1]}…", quote=False)


def chart(traces: list[dict[str, Any]], height: int, **layout: Any) -> Chart:
    defaults = {
        "height": height,
        "margin": {"l": 10, "r": 10, "t": 50, "b": 45},
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": "#1f2933"},
        "legend": {"orientation": "h", "x": 1, "xanchor": "right", "y": 1, "yanchor": "bottom"},
        "modebar": {"bgcolor": "rgba(0, 0, 0, 0)"},
        "showlegend": True,
        "hovermode": "closest",
    }
    return {"data": traces, "layout": defaults | layout}


def series(name: str, colour: str, hover: list[str], **settings: Any) -> dict[str, Any]:
    marker = {"color": colour, **settings.pop("marker", {})}
    return {"name": name, "marker": marker, "hovertext": hover, "hoverinfo": "text", **settings}


def axis(title: str = "", **settings: Any) -> dict[str, Any]:
    return {"title": {"text": title}, "automargin": True, "ticklabelstandoff": 4, "gridcolor": "#eef1f4", **settings}


def named_ticks(names: list[str]) -> dict[str, Any]:
    """Positions with names, since a category axis would merge equal names and read `1.20` as a number."""
    return {"tickvals": list(range(len(names))), "ticktext": names, "showgrid": False, "zeroline": False}
