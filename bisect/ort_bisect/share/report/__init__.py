"""A run or two profiles as HTML, as Markdown for an upstream issue, or as a trace for Perfetto."""
