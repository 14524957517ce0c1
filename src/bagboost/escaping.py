"""Escaping text from files, so that it cannot send control sequences to a terminal."""


def escape_control_characters(text: str) -> str:
    """Return `text` with every non-printable character replaced by its Python escape sequence."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)
