"""Text as a model can take it."""

CHARS_PER_TOKEN = 16  # four times the usual: text past this is outside a budget, bar long runs of filler


def cut(text: str, chars: int) -> str:
    """The start of `text`, with any lone surrogate replaced."""
    return text[:chars].encode(errors="replace").decode()
