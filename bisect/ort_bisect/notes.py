"""The limits of an answer, and how to go on from it."""


class Notes:
    def __init__(self) -> None:
        self.texts: list[str] = []

    def add(self, text: str) -> None:
        """Said once, however often it is added. A quoted error may bring a full stop of its own."""
        text = text[:-1] if text.endswith("..") else text
        if text not in self.texts:
            self.texts.append(text)
