"""CoreNLP's output, as text and as JSON. Each sentence is a row."""

import itertools
import re
from collections.abc import Iterator
from typing import Any

from dtk.base import core
from dtk.io.batches import Batcher, Record
from dtk.io.formats import SENTENCE_HEADING
from dtk.io.source import Source
from dtk.io.stretches import lines_of
from dtk.trees.dependencies import NO_DEPENDENCIES, Word, WordError, print_words
from dtk.trees.treebank import Treebank

_AFTER_THE_TEXT = re.compile(r"\[Text=|Tokens:|Constituency parse:|\(ROOT\b|\s*$")
_TREE_START = re.compile(r"\(ROOT\b|\(X( \(|$)|SENTENCE_SKIPPED")
_NO_TREE = (
    "the sentence has no constituency parse; run the annotator parse, "
    "or for dependencies, -outputFormat conllu or json"
)

_Lines = list[tuple[int, str]]


def read_corenlp(source: Source, batcher: Batcher) -> Iterator[Treebank]:
    return batcher.of_records(map(_sentence, _sections(source)), spans_lines=True)


def _sections(source: Source) -> Iterator[_Lines]:
    """Groups the lines by the heading of their sentence."""
    section: _Lines = []
    for number, line in lines_of(source):
        if SENTENCE_HEADING.match(line):
            if section:
                yield section
            section = [(number, line)]
        elif section:
            section.append((number, line))
        elif line.startswith("("):
            raise source.error(number, "a tree stands above CoreNLP's first 'Sentence #'")
    if section:
        yield section


def _sentence(section: _Lines) -> Record:
    lines = [line for _, line in section]
    text = list(itertools.takewhile(lambda line: not _AFTER_THE_TEXT.match(line), lines[1:]))
    cells = {"text": "\n".join(text)}
    for at in range(len(text) + 1, len(lines)):
        if _TREE_START.match(lines[at]) or lines[at - 1].startswith("Constituency parse:"):
            below = itertools.takewhile(lambda x: x[:1].isspace() and x.strip(), lines[at + 1 :])
            return Record(section[at][0], cells, tree=_tree("\n".join([lines[at], *below])))
    return Record(section[0][0], cells, _NO_TREE)


def _tree(parse: str) -> str:
    """Empties the flat tree under X that CoreNLP gives a sentence on which it failed."""
    return "()" if re.match(r"\s*\(X\s", parse) else parse


def is_corenlp_document(value: object) -> bool:
    sentences = value.get("sentences") if isinstance(value, dict) else None
    return (
        isinstance(sentences, list)
        and all(isinstance(x, dict) for x in sentences)
        and any("parse" in x or "basicDependencies" in x for x in sentences)
    )


def sentence_record(
    line: int, document: dict[str, Any], sentence: dict[str, Any], centred: bool
) -> Record:
    """Reads a sentence's constituents, or else its basic dependencies, as `centred` needs."""
    plain = {**document, **sentence}.items()
    cells = {name: value for name, value in plain if not isinstance(value, list | dict)}
    if isinstance(parse := cells.pop("parse", None), str):
        if not centred:
            return Record(line, cells, tree=_tree(parse))
        if "basicDependencies" not in sentence:
            return Record(line, cells, NO_DEPENDENCIES)
    try:
        tokens = sentence["tokens"]
        arcs = {arc["dependent"]: arc for arc in sentence["basicDependencies"]}
        words = [
            Word(token["word"], token.get("pos", "_"), arcs[i]["governor"], arcs[i]["dep"])
            for i, token in enumerate(tokens, 1)
        ]
        return Record(line, cells, None, print_words(words, centred), core.Combine.refuse)
    except WordError as error:
        return Record(line, cells, f"word {error.index + 1}: {error.cause}")
    except (KeyError, TypeError, AttributeError):
        lack = "does not have" if centred else "has neither a parse nor"
        cause = f"the sentence {lack} a basic dependency for each token"
        return Record(line, cells, cause)
