"""A command's argument that may be a tree in brackets, a text, or a file of either."""

import os
import re

from dtk.io.examples import Examples, Reading, from_text, read_examples
from dtk.io.reading import read


def read_given(given: str, reading: Reading) -> Examples:
    if is_tree(given, reading):
        return Examples(read([given], **reading.options.keywords())._forest)
    return read_examples([given], reading) if is_file(given) else from_text(given, reading)


def is_file(given: str) -> bool:
    """One word with a slash or a suffix counts too, so a glob or a mistyped name is no text."""
    looks_like_a_path = re.fullmatch(r"[^\s(]*(/\S*|\.[a-z]\w{1,6})", given)
    return given == "-" or os.path.exists(given) or bool(looks_like_a_path)


def is_tree(given: str, reading: Reading) -> bool:
    """A text may start with a bracket too, but it hardly ends on two."""
    tight = "".join(given.split())
    in_brackets = tight.startswith("(") and (reading.parser is None or tight.endswith("))"))
    return in_brackets and not is_file(given)
