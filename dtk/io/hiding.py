"""Which words `hide_words` removes: those of open classes, or those under a list of tags."""

import re
from collections.abc import Callable, Collection

import numpy as np
from numpy.typing import NDArray

from dtk.base import core
from dtk.base.errors import InputError, notice
from dtk.trees.forests import without_function_tags
from dtk.trees.tree import composed, escape

Mask = NDArray[np.bool_]

CONTENT = "content"

_NAME = "--hide-words (hide_words in Python)"


class UnknownTagError(InputError):
    """The option does not suit the trees. They are not bad, so `on_error` does not apply."""


def _set_of(*lines: str) -> set[str]:
    return {*" ".join(lines).split()}


# Models and indexes store only the name "content", so nothing may move between these sets.
_OPEN_TAGS = _set_of(
    "NOUN PROPN VERB ADJ ADV NUM INTJ SYM X",  # UD
    "NN NNS NNP NNPS VB VBD VBG VBN VBP VBZ JJ JJR JJS RB RBR RBS CD UH FW LS",  # Penn
    "ADD AFX GW XX",  # its later treebanks
)
_CLOSED_TAGS = _set_of(
    "ADP AUX CCONJ CONJ DET PART PRON PUNCT SCONJ",  # UD 1 and 2
    "CC DT EX IN MD PDT POS PRP PRP$ RP TO WDT WP WP$ WRB -NONE-",  # Penn
    ". , : `` '' \" $ # HYPH NFP -LRB- -RRB- -LSB- -RSB- -LCB- -RCB-",
    "AUXG BES HVS SPACE _SP",  # BLLIP, Switchboard and spaCy
)
# Penn tags auxiliaries as verbs and negation as an adverb, where UD has AUX and PART.
_MIXED_TAGS = _set_of("VB VBD VBG VBN VBP VBZ RB")
_FUNCTION_WORDS = _set_of(
    "be am is are was were been being ai 'm 're 's",
    "have has had having 've 'd do does did not n't",
)


def checked_setting(value: object) -> str | list[str] | None:
    """Gives the value of `hide_words` as it is stored: "content", sorted tags, or None."""
    if value is None or (isinstance(value, str) and value == CONTENT):
        return value
    if (
        isinstance(value, str)
        or not isinstance(value, Collection)
        or not all(isinstance(tag, str) and tag.lower() != CONTENT for tag in value)
    ):
        raise InputError(f"{_NAME} must be {CONTENT!r} or a list of tags, not {value!r}")
    return sorted({escape(composed(tag)) for tag in value}) or None


def content_words(forest: core.Forest) -> Mask:
    """Marks the nodes that are words of an open class."""
    names, labels, (words, tags) = forest.labels(), forest.arrays()[0], forest.tagged_words()
    hidden = np.zeros(len(labels), bool)
    hidden[words] = _where(names, labels[tags], lambda tag: _plain(tag) in _OPEN_TAGS)
    either = words[_where(names, labels[tags], lambda tag: _plain(tag) in _MIXED_TAGS)]
    hidden[either] = ~_where(names, labels[either], _is_function_word)
    return hidden


def words_under(forest: core.Forest, is_listed: Callable[[str], bool]) -> Mask:
    """Marks the nodes that are words with a listed tag."""
    labels, (words, tags) = forest.arrays()[0], forest.tagged_words()
    hidden = np.zeros(len(labels), bool)
    hidden[words] = _where(forest.labels(), labels[tags], is_listed)
    return hidden


def tags_of_words(forest: core.Forest) -> list[str]:
    """Lists the distinct tags that words have."""
    names, ids = forest.labels(), forest.arrays()[0][forest.tagged_words()[1]]
    return [names[label] for label in np.flatnonzero(np.bincount(ids)).tolist()]


def check_scheme(forest: core.Forest) -> None:
    """Raises at the first word whose tag is neither UD's nor Penn's."""
    names, (labels, _, starts) = forest.labels(), forest.arrays()
    words, tags = forest.tagged_words()
    if (is_known := _where(names, labels[tags], _is_known)).all():
        return
    first = int(is_known.argmin())
    word, tag = names[labels[words[first]]], names[labels[tags[first]]]
    source, line = forest.origin(int(np.searchsorted(starts, words[first], "right")) - 1)
    advice = "give it a list of the tags whose words to hide"
    if word.isupper() and _is_known(word):
        advice = f"leave it out if the words are gone already, or else {advice}"
    raise UnknownTagError(
        f"{source or 'tree'} {line}: {word!r} has the tag {tag!r}, but {CONTENT!r} for {_NAME} "
        f"knows only UD's and Penn's tags; {advice}"
    )


def check_list(listed: Collection[str], found: Collection[str], rows: int) -> None:
    """Raises if a list hides no word of an input, and warns of each listed tag that hides none.

    `found` holds those tags of the input's words that are listed, or would be in another case.
    """
    if not rows or not (idle := [tag for tag in listed if tag not in found]):
        return
    cause = f"no word has the tag {' or '.join(map(repr, idle))} that {_NAME} lists"
    folded = {tag.lower() for tag in idle}
    if meant := [tag for tag in found if tag.lower() in folded and tag not in listed]:
        raise InputError(f"{cause}; the trees spell it {min(meant)!r}")
    if len(idle) == len(listed):
        raise InputError(f"{cause}; give tags that stand right above words, or {CONTENT!r}")
    notice(f"{cause}, so that hides nothing")


def _where(names: list[str], ids: NDArray[np.uint32], holds: Callable[[str], bool]) -> Mask:
    """Tests the label of each id. Each distinct one is tested once."""
    answers = np.zeros(len(names), bool)
    answers[ids] = True
    used = np.flatnonzero(answers)
    answers[used] = [holds(names[label]) for label in used.tolist()]
    return answers[ids]


def _plain(tag: str) -> str:
    """Strips function tags, and Penn's marks of a doubt (NN|JJ) and of a typo (^NN)."""
    return without_function_tags(re.split(r"[|^]", tag.removeprefix("^"))[0])


def _is_known(tag: str) -> bool:
    return (plain := _plain(tag)) in _OPEN_TAGS or plain in _CLOSED_TAGS


def _is_function_word(word: str) -> bool:
    return word.lower().replace("’", "'") in _FUNCTION_WORDS
