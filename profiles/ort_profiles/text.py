"""Names come from models, commits and other people's bundles, and must stay text wherever they are shown."""


def printable(text: str) -> str:
    """Control characters, escape codes and line breaks written out as `\\x1b` and the like."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
