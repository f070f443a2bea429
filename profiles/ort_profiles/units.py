"""Figures as people read them."""


def duration(nanoseconds: float) -> str:
    return _scaled(nanoseconds, ("ns", "µs", "ms", "s"))


def signed_duration(nanoseconds: float) -> str:
    return f"+{duration(nanoseconds)}" if nanoseconds > 0 else duration(nanoseconds)


def size(count: float) -> str:
    return _scaled(count, ("B", "kB", "MB", "GB"))


def in_unit(value: float, unit: str) -> str:
    """A value with its unit, which is a run's: `ns`, `bytes` or empty."""
    return {"ns": duration, "bytes": size}.get(unit, "{:.4g}".format)(value)


def _scaled(value: float, units: tuple[str, ...]) -> str:
    for unit in units[:-1]:
        if abs(value) < 999.5:
            return f"{value:.3g} {unit}"
        value /= 1000
    return f"{value:.3g} {units[-1]}" if abs(value) < 999.5 else f"{value:,.0f} {units[-1]}"
