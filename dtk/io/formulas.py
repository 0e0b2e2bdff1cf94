"""The apostrophe that keeps a spreadsheet from running a cell of CSV or TSV as a formula."""

import re

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)


def is_formula(text: str) -> bool:
    return text.lstrip().startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(text)


def guarded(text: str) -> str:
    """Puts an apostrophe before a formula, and before a text that would pass for a guarded one."""
    return "'" + text if is_formula(text.lstrip("'")) else text


def unguarded(text: str) -> str:
    """Undoes `guarded`."""
    return text[1:] if text[:1] == "'" and is_formula(text.lstrip("'")) else text
