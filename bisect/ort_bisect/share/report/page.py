"""The report as one HTML file that works offline."""

from collections.abc import Callable
from importlib.resources import files

import msgspec
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from ort_bisect.share.report.charts import changes_chart, metric_chart, times_chart
from ort_bisect.share.report.content import Content
from ort_bisect.share.report.drawing import TONES
from ort_bisect.share.report.seal import sealed
from ort_bisect.share.report.timeline import timeline
from ort_profiles.text import printable


def html_report(content: Content) -> bytes:
    charts = {
        "metric": metric_chart(content, content.run) if content.run else None,
        "timeline": timeline(content) if content.sides and content.is_about_speed else None,
        "times": times_chart(content),
        **{
            f"{what.lower()}s": changes_chart(changes, content.names, content.an_item)
            for what, changes in content.shares.items()
        },
    }
    # An interval may be unbounded, which msgspec writes as null and JSON has no other word for.
    drawn = msgspec.json.decode(msgspec.json.encode({name: chart for name, chart in charts.items() if chart}))
    plotly = files("plotly").joinpath("package_data/plotly.min.js").read_text(encoding="utf-8")
    return render("report.html", printable, content=content, charts=drawn, colour=TONES[content.tone], plotly=plotly)


def render(name: str, escape: Callable[[str], str], **values: object) -> bytes:
    """Every text that the template shows goes through `escape`, but not what its own macros made."""
    environment = Environment(
        loader=PackageLoader(__package__),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        autoescape=True,
        finalize=lambda value: escape(value) if isinstance(value, str) and not isinstance(value, Markup) else value,
    )
    return sealed(environment.get_template(name).render(values).encode(errors="replace"))
