"""Which words `hide_words` removes: those of open classes, or those under a list of tags."""

import re
from collections.abc import Callable, Collection

import numpy as np
from numpy.typing import NDArray

from dtk.base import core
from dtk.base.errors import InputError
from dtk.trees.forests import place_of
from dtk.trees.tree import composed, escape

CONTENT = "content"

_FUNCTION_TAGS = re.compile(r"^([^-=]+)[-=].+")  # -NONE- and -LRB- start with a hyphen, and stay

# Models and indexes store only the name "content", so no tag may move between these lists.
_VERBS = ("VB", "VBD", "VBG", "VBN", "VBP", "VBZ")
_OPEN_TAGS = {
    *["NOUN", "PROPN", "VERB", "ADJ", "ADV", "NUM", "INTJ", "SYM", "X"],  # UD
    *["NN", "NNS", "NNP", "NNPS", "JJ", "JJR", "JJS", "RB", "RBR", "RBS", "CD", "UH", "FW", "LS", "ADD", "AFX", "GW", "XX"],  # Penn
    *_VERBS,
}
_CLOSED_TAGS = {
    *["ADP", "AUX", "CCONJ", "CONJ", "DET", "PART", "PRON", "PUNCT", "SCONJ", "SPACE"],  # UD 1 and 2, and spaCy
    *["CC", "DT", "EX", "IN", "MD", "PDT", "POS", "PRP", "PRP$", "RP", "TO", "WDT", "WP", "WP$", "WRB", "-NONE-"],  # Penn
    *[".", ",", ":", "``", "''", '"', "$", "#", "HYPH", "NFP", "-LRB-", "-RRB-", "-LSB-", "-RSB-", "-LCB-", "-RCB-"],
    *["AUXG", "BES", "HVS", "_SP"],  # BLLIP, Switchboard and spaCy
}
# Penn has no tags of their own for auxiliaries and negation, which UD keeps as AUX and PART.
_TAGS_OF_BOTH_CLASSES = {*_VERBS, "RB"}
_FUNCTION_WORDS = {
    *["be", "am", "is", "are", "was", "were", "been", "being", "ai", "'m", "'re", "'s"],
    *["have", "has", "had", "having", "'ve", "'d", "do", "does", "did", "not", "n't"],
}

Mask = NDArray[np.bool_]


def checked_setting(value: object) -> str | list[str] | None:
    """Gives the value of `hide_words` as it is stored: "content", sorted tags, or None."""
    if value is None or (isinstance(value, str) and value == CONTENT):
        return value
    is_list = isinstance(value, Collection) and not isinstance(value, str)
    if not is_list or not all(isinstance(x, str) and x.lower() != CONTENT for x in value):
        raise InputError(f"hide_words must be {CONTENT!r} or a list of tags, not {value!r}")
    return sorted({escape(composed(tag)) for tag in value}) or None


def content_words(forest: core.Forest) -> Mask:
    """Marks the nodes that are words of an open class."""
    names, labels, (words, tags) = forest.labels(), forest.arrays()[0], forest.tagged_words()
    hidden = np.zeros(len(labels), bool)
    hidden[words] = _where(names, labels[tags], lambda tag: _plain(tag) in _OPEN_TAGS)
    either = words[_where(names, labels[tags], lambda tag: _plain(tag) in _TAGS_OF_BOTH_CLASSES)]
    hidden[either] = ~_where(names, labels[either], _is_function_word)
    return hidden


def words_under(forest: core.Forest, is_listed: Callable[[str], bool]) -> Mask:
    """Marks the nodes that are words with a listed tag."""
    labels, (words, tags) = forest.arrays()[0], forest.tagged_words()
    hidden = np.zeros(len(labels), bool)
    hidden[words] = _where(forest.labels(), labels[tags], is_listed)
    return hidden


def check_scheme(forest: core.Forest) -> None:
    """Raises at the first word whose tag is neither UD's nor Penn's."""
    names, (labels, _, starts) = forest.labels(), forest.arrays()
    words, tags = forest.tagged_words()
    if (is_known := _where(names, labels[tags], _is_known)).all():
        return
    first = int(is_known.argmin())
    word, tag = names[labels[words[first]]], names[labels[tags[first]]]
    row = int(np.searchsorted(starts, words[first], "right")) - 1
    advice = "give it a list of the tags whose words to hide"
    if word.isupper() and _is_known(word):
        advice = "if the words are hidden or dropped already, leave it out, or else " + advice
    raise InputError(
        f"{place_of(forest, row)}: {word!r} has the tag {tag!r}, and --hide-words content "
        f"(hide_words in Python) knows only UD's and Penn's tags; {advice}"
    )


def _where(names: list[str], ids: NDArray[np.uint32], holds: Callable[[str], bool]) -> Mask:
    """Tests the label of each id. Each distinct one is tested once."""
    answers = np.zeros(len(names), bool)
    answers[ids] = True
    used = np.flatnonzero(answers)
    answers[used] = [holds(names[label]) for label in used.tolist()]
    return answers[ids]


def without_function_tags(label: str) -> str:
    return _FUNCTION_TAGS.sub(r"\1", label)


def _plain(tag: str) -> str:
    """Strips function tags, and Penn's marks of a doubt (NN|JJ) and of a typo (^NN)."""
    return without_function_tags(re.split(r"[|^]", tag.removeprefix("^"))[0])


def _is_known(tag: str) -> bool:
    return (plain := _plain(tag)) in _OPEN_TAGS or plain in _CLOSED_TAGS


def _is_function_word(word: str) -> bool:
    return word.lower().replace("’", "'") in _FUNCTION_WORDS
