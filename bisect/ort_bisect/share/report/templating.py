"""Loads the report's templates."""

from collections.abc import Callable

from jinja2 import Environment, PackageLoader, StrictUndefined, Template


def load_template(name: str, escape: Callable[[str], str]) -> Template:
    """Every text that the template shows goes through `escape`, but not what its own macros made."""
    environment = Environment(
        loader=PackageLoader(__package__),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        autoescape=True,
        finalize=lambda value: escape(value) if type(value) is str else value,
    )
    return environment.get_template(name)
