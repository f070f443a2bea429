"""The report as one HTML file that works offline."""

from importlib.resources import files

import msgspec

from ort_bisect.share.report.charts import changes_chart, metric_chart, times_chart
from ort_bisect.share.report.content import Content
from ort_bisect.share.report.templating import load_template
from ort_bisect.share.report.timeline import timeline
from ort_profiles.text import printable


def html_report(content: Content) -> str:
    charts = {
        "metric": metric_chart(content.run) if content.run else None,
        "timeline": timeline(content.sides, content.names, content.findings) if content.sides else None,
        "times": times_chart(content),
        "operators": changes_chart(content.operators, content.names),
        "kernels": changes_chart(content.kernels, content.names),
    }
    return load_template("report.html", printable).render(
        content=content,
        # An interval may be unbounded, which msgspec writes as null and JSON has no other word for.
        charts=msgspec.json.decode(msgspec.json.encode({name: chart for name, chart in charts.items() if chart})),
        plotly=files("plotly").joinpath("package_data/plotly.min.js").read_text(encoding="utf-8"),
    )
