"""Finds a program's words in its source, which has comments and docstrings besides.

It needs no grammar, so a saved index of code can be searched without tree-sitter.
"""

import re
from collections.abc import Sequence
from unicodedata import normalize

from dtk.trees.forests import siblings
from dtk.trees.spelling import Span
from dtk.trees.tree import escape, unescape

_LINE, _BLOCK, _SHEBANG = r"//.*", r"/\*(?s:.*?)(?:\*/|\Z)", r"\A\ufeff?#![^[].*"
_OF_C = re.compile(rf"//(?:\\\n|.)*|{_BLOCK}")
_OF_SCRIPTS = re.compile(rf"{_LINE}|{_BLOCK}|{_SHEBANG}|<!--.*|-->.*")
COMMENTS = {
    "python": re.compile("#.*"),
    "c": _OF_C,
    "cpp": _OF_C,
    "java": re.compile(f"{_LINE}|{_BLOCK}"),
    "javascript": _OF_SCRIPTS,
    "typescript": _OF_SCRIPTS,
    "go": re.compile(f"{_LINE}|{_BLOCK}"),
    "rust": re.compile(rf"{_LINE}|/\*|{_SHEBANG}"),  # its block comments nest
}
_OPENINGS = ("//", "/*", "#", "<!--", "-->")
_NESTING = re.compile(r"/\*|\*/")
_SPACE = re.compile(r"[\s\ufeff\u200b\u2060]+|\\\n")
_STRING = re.compile(
    r"""([a-zA-Z]{0,3})("{3}|'{3}|"|')((?:\\.|[^\\])*?)\2(?:[ \t]|\\\n)*""", re.DOTALL
)
_CUT = re.compile("(.{60,})…[0-9]{1,20}", re.DOTALL)  # see csrc/reading/syntax.cpp
_FEWEST_CUT = 65_536 // len("-LRB-")  # characters in a literal that was cut
_BLOCKS = ("block", "module")


def spans_in_source(
    source: str, language: str, labels: Sequence[str], sizes: Sequence[int]
) -> list[Span] | None:
    """Finds where each leaf of a tree, given in preorder, stands in `source`, in linear time.

    A leaf that has no text, such as a token that the parser supplied, gets an empty span.
    It returns None if the source has code that the tree lacks.
    """
    scanner, spans, starts_statement = _Scanner(source, language), list[Span](), False
    statements, tag = set[int](), ""
    words = [label for label, size in zip(labels, sizes, strict=True) if size == 1] + [""]
    for node, (label, size) in enumerate(zip(labels, sizes, strict=True)):
        starts_statement |= node in statements
        if size > 1:
            if label in _BLOCKS and language == "python":
                statements.update(siblings(sizes, range(node + 1, node + size)))
            continue
        is_last_of_regex, tag = tag == "regex_pattern", labels[node - 1] if node else ""
        tag = tag if sizes[node - 1] == 2 else ""
        if tag == "MISSING" or (label == "block" and not tag):  # it held only a docstring
            spans.append((scanner.at, scanner.at))
            continue
        following = words[len(spans) + 1]
        if is_last_of_regex and source.startswith(label, scanner.at):  # a slash may follow
            spans.append(scanner.taken(scanner.at + len(label)))
        else:
            spans.append(scanner.find(label, following, after_docstrings=starts_statement))
        starts_statement = False
    while scanner.skip() or scanner.skip_docstring():
        pass
    return spans if scanner.at == len(source) else None


def _end_of_nested(source: str, start: int) -> int:
    depth = 0
    for mark in _NESTING.finditer(source, start):
        if not (depth := depth + (1 if mark[0] == "/*" else -1)):
            return mark.end()
    return len(source)


class _Scanner:
    """Goes through a source once, from word to word."""

    def __init__(self, source: str, language: str) -> None:
        self._source, self._comment = source, COMMENTS[language]
        self._has_docstrings = language == "python"
        self._no_docstring_at = -1
        self.at = 0

    def find(self, word: str, following: str, *, after_docstrings: bool) -> Span:
        """Takes the word if it comes next, or else gives an empty span."""
        source, text = self._source, unescape(word)
        while True:
            if after_docstrings and self.skip_docstring():
                continue
            # A slash that starts a comment is no word, but a literal may look like a comment.
            in_comment = not text.startswith(_OPENINGS) and self._comment.match(source, self.at)
            if not in_comment:
                if source.startswith(text, self.at):
                    return self.taken(self.at + len(text))
                is_space = source[self.at : self.at + 1].isspace() and not text[0].isspace()
                end = not is_space and (
                    self._end_of_escaped(word) or self._end_of_cut(word, following)
                )
                if end:
                    return self.taken(end)
            if not (self.skip(keeps_space=text[0].isspace()) or self.skip_docstring()):
                return self.at, self.at

    def taken(self, end: int) -> Span:
        start, self.at = self.at, end
        return start, end

    def skip(self, *, keeps_space: bool = False) -> bool:
        """Passes one comment, or white space, and says whether there was any.

        It `keeps_space`, all but one character, for a word that may start with that.
        """
        source, start = self._source, self.at
        if keeps_space and source[start : start + 1].isspace():
            self.at += 1
        elif space := _SPACE.match(source, start):
            self.at = space.end()
        elif comment := self._comment.match(source, start):
            self.at = _end_of_nested(source, start) if comment[0] == "/*" else comment.end()
        return self.at > start

    def skip_docstring(self) -> bool:
        """Passes a statement that is only a string, and says whether there was one."""
        source, end = self._source, self.at
        if not self._has_docstrings or end == self._no_docstring_at:
            return False
        while string := _STRING.match(source, end):
            if "f" in string[1].lower() and "{" in string[3].replace("{{", ""):
                break
            end = string.end()
        if end == self.at or source[end : end + 1] not in ("", "\n", ";", "#"):
            self._no_docstring_at = self.at
            return False
        self.at = end
        return True

    def _end_of_cut(self, word: str, following: str) -> int | None:
        """Matches a literal that was too long for a label. It ends where the next word starts."""
        cut = _CUT.fullmatch(word)
        if not (cut and escape(self._source[self.at : self.at + 50]).startswith(cut[1][:40])):
            return None
        end = self._source.find(unescape(following).replace(" ", "\n"), self.at + _FEWEST_CUT)
        return end if following and end >= 0 else len(self._source)

    def _end_of_escaped(self, word: str) -> int | None:
        """Matches a word whose white space, brackets or accents are spelt otherwise here."""
        source, end, left = self._source, self.at, len(normalize("NFD", word))
        if normalize("NFD", escape(source[end : end + 1]))[:1] != normalize("NFD", word[:1])[:1]:
            return None
        while left > 0 and end < len(source):
            left -= len(normalize("NFD", escape(source[end])))
            end += 1
        return end if escape(source[self.at : end]) == word else None
