"""Reads the values of options as people type them."""

import math
import re

import click

SECONDS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


def duration(_context: click.Context, _option: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    part = r"(\d+(?:\.\d+)?) *(min|[smhd]|) *"
    if not re.fullmatch(rf"(?>{part})+", text.strip().lower()):
        raise click.BadParameter(f"'{text}' is no duration. Write seconds, or as in 90m or 1h30m.")
    return sum(float(number) * SECONDS[unit] for number, unit in re.findall(part, text.lower()))


def percentage(_context: click.Context, _option: click.Parameter, text: str) -> float:
    try:
        return float(text.removesuffix("%"))
    except ValueError:
        raise click.BadParameter(f"'{text}' is no percentage. Write it as in 5 or 2.5.") from None


def shapes(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> dict[str, list[int | str]]:
    """A size that is a range stays text."""
    found, size = {}, r"\d+(?:\s*(?::|\.\.)\s*\d+){0,2}"
    for text in texts:
        for entry in re.split(r",\s*(?=[^,=]+=)", text):
            name = r"(.+?)\s*=" if "=" in entry else r"(.+?(?::0)?)\s*:"
            given = re.fullmatch(rf"\s*{name}\s*[\[(]?({size}(?:\s*[xX×,]\s*{size})*)[\])]?\s*", entry)  # noqa: RUF001
            if not given:
                raise click.BadParameter(
                    f"'{entry}' is no shape. Write it as in input=1x3x224x224, batch=8 or seq=16:256."
                )
            sizes = [re.findall(r"\d+", each) for each in re.findall(size, given[2])]
            found[given[1]] = [":".join(parts) if parts[1:] else int(parts[0]) for parts in sizes]
    return found


def ranges(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> dict[str, tuple[float, float]]:
    found = {}
    for text in texts:
        name, _, bounds = text.rpartition("=")
        try:
            low, high = map(float, re.split(r"[:,]|\.\.", bounds.strip("[]")))
        except ValueError:
            low = high = math.nan
        if not -math.inf < low <= high < math.inf:
            raise click.BadParameter(f"'{text}' is no range. Write it as in x=0.1:10, low first.")
        found[name] = (low, high)
    return found


def names(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> list[str]:
    return " ".join(texts).replace(",", " ").split()


def values(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    """Whether each is numbers or text depends on the model's input."""
    for text in texts:
        if not re.match(r"[^=]+=", text):
            raise click.BadParameter(f"'{text}' names no input. Write it as in shape=2,3,4, or sr=16000.")
    return {name.strip(): value for name, _, value in (text.partition("=") for text in texts)}
