"""Other people's parsers, with one adapter for each. It takes texts and gives their sentences."""

import contextlib
import functools
import importlib
import os
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any

from dtk.base.errors import InputError, import_extra
from dtk.base.settings import check_choice
from dtk.io.options import MAX_CHARS, Options
from dtk.trees.foreign import print_object
from dtk.trees.tree import Printed, escape, side_by_side, unescape

# Gives the sentences of each text side by side. It raises if any text cannot be parsed whole.
Parse = Callable[[Sequence[str]], list[Printed]]

_DEPENDENCIES = ":dependencies"  # after Stanza's language, it asks for the dependency parser


@dataclass(frozen=True)
class Parser:
    name: str
    model: str
    max_chars: int = field(default=MAX_CHARS, compare=False)  # of one text
    avoids_constituents: bool = False  # for a parser that can give them or dependencies

    @classmethod
    def of(cls, options: Options) -> "Parser":
        """Checks the parser that the options name, and fills in its default model."""
        name = check_choice("--parser", options.parser, _ADAPTERS)
        if not (model := options.parser_model or _ADAPTERS[name][1]):
            raise InputError(f"--parser {name} needs --parser-model, the folder of its model")
        if options.centred and name == "bllip":
            raise InputError(
                "BLLIP gives constituents, and --dependencies words needs dependencies; "
                "use --parser spacy or stanza"
            )
        if name == "stanza" and ":" in model.removesuffix(_DEPENDENCIES):
            raise InputError(
                f"--parser-model {model!r} is not for Stanza; "
                f"give a language, such as en or en{_DEPENDENCIES}"
            )
        model = os.path.abspath(model) if name != "stanza" and os.path.isdir(model) else model
        return cls(name, model, options.max_chars, options.centred and name == "stanza")

    def oversize(self, text: str) -> str | None:
        """Says why `text` is too long for the parser, if it is."""
        if len(text) <= self.max_chars:
            return None
        return (
            f"the text has {len(text):,} characters, above the limit of {self.max_chars:,}; "
            "split it, or raise --max-chars if there is memory for it"
        )


def parser_files(options: Options) -> list[str]:
    """Lists the files of the parser's model, which no output may replace, if it is in a folder."""
    if not (options.parser and os.path.isdir(model := Parser.of(options).model)):
        return []
    patterns = ("meta.json", "vocab/*", "parser/*")
    return [str(file) for x in patterns for file in Path(model).glob(x) if file.is_file()]


@functools.cache  # BLLIP can load only once in a process
def load(parser: Parser) -> Parse:
    return _ADAPTERS[check_choice("--parser", parser.name, _ADAPTERS)][0](parser)


def package_versions(parser: Parser) -> dict[str, str]:
    """Gives the versions of the parser and of its model, where they are installed as packages."""
    versions = {}
    for package in ("bllipparser" if parser.name == "bllip" else parser.name, parser.model):
        with contextlib.suppress(metadata.PackageNotFoundError, ValueError, OSError):
            versions[package] = metadata.version(package)
    return versions


def version_of(parser: Parser) -> list[object]:
    """Lists what changes whenever the parser's trees may, without loading the parser."""
    found = [parser.name, parser.model, *package_versions(parser).values()]
    if parser.avoids_constituents:
        found.append("dependencies")
    files = sorted(Path(parser.model).rglob("*")) if os.path.isdir(parser.model) else []
    return [*found, *((x.stat().st_size, x.stat().st_mtime_ns) for x in files if x.is_file())]


def _spacy(parser: Parser) -> Parse:
    model = parser.model
    try:
        pipeline = import_extra("spacy", "spacy").load(model, exclude=["ner", "lemmatizer"])
    except OSError:
        raise InputError(
            f"spaCy has no model {model!r}; run `python -m spacy download {model}`"
        ) from None
    except (AttributeError, TypeError, ValueError) as error:  # as for a package that is no model
        raise InputError(f"the spaCy model {model!r} does not load: {error}") from None
    if not any("token.dep" in pipeline.get_pipe_meta(name).assigns for name in pipeline.pipe_names):
        raise InputError(f"the spaCy model {model!r} has no parser")
    pipeline.max_length = sys.maxsize  # `max_chars` is the limit, and may be above spaCy's
    return _by_lines(lambda lines: list(map(_brackets, pipeline.pipe(lines))))


def _bllip(named: Parser) -> Parse:
    model = named.model
    bllip = import_extra("bllipparser", "bllip")
    splitter = import_extra("spacy", "bllip").blank("en")
    splitter.add_pipe("sentencizer")
    if not os.path.isdir(os.path.join(model, "parser")):
        raise InputError(f"{model}: a BLLIP model is a folder with parser/ in it")
    parser = bllip.RerankingParser()
    # With no reranker and little search it is many times as fast, and somewhat less accurate.
    parser.load_parser_model(os.path.join(model, "parser"), nbest=1, overparsing=5)

    def parse_sentence(text: str) -> str:
        spaced = re.sub(r"<(/?s[ >])", r"< \1", text)  # BLLIP takes <s> and </s> for its own marks
        words = [escape(unescape(word)) for word in bllip.tokenize(spaced)]
        parses = parser.parse(words, rerank=False)
        if not len(parses):
            raise InputError("BLLIP found no parse")
        if len(parses[0].ptb_parse.tokens()) != len(words):
            raise InputError("BLLIP left out some words")
        return str(parses[0].ptb_parse)

    def parse_line(line: str) -> Printed:
        return Printed(" ".join(parse_sentence(x.text) for x in splitter(line).sents))

    return _by_lines(lambda lines: list(map(parse_line, lines)))


def _stanza(parser: Parser) -> Parse:
    """Gives constituents, unless dependencies are asked for or the language has nothing else."""
    stanza, language = import_extra("stanza", "stanza"), parser.model.removesuffix(_DEPENDENCIES)

    def ending_in(steps: str) -> Any:
        return stanza.Pipeline(
            language, processors=f"tokenize,pos,{steps}", download_method=None, verbose=False
        )

    def for_constituents() -> Any:
        try:
            pipeline = ending_in("constituency")
        except FileNotFoundError as error:
            if getattr(error, "processor", "") == "constituency" or _lacks_constituents(language):
                return None
            raise
        # Stanza leaves out a step that has no default model.
        return (
            pipeline if "constituency" in getattr(pipeline, "processors", "constituency") else None
        )

    wants_dependencies = parser.avoids_constituents or language != parser.model
    try:
        pipeline = (not wants_dependencies and for_constituents()) or ending_in("lemma,depparse")
    except Exception as error:  # its errors for a missing model have no common base
        raise InputError(
            f"Stanza cannot load its model for {language!r} ({' '.join(str(error).split())}); "
            f"get it with stanza.download({language!r})"
        ) from None
    return _by_lines(lambda lines: list(map(_brackets, pipeline.bulk_process(list(lines)))))


def _lacks_constituents(language: str) -> bool:
    """Whether `stanza.download` brings no constituency model, by Stanza's list of its models."""
    common = importlib.import_module("stanza.resources.common")
    models = common.get_language_resources(common.load_resources_json(), language.lower())
    return "constituency" not in models["packages"]["default"]


def _brackets(document: object) -> Printed:
    """Prints a parser's document. Reading centres it later, as centred brackets lose the order."""
    return print_object(document, centred=False)


def _by_lines(parse: Parse) -> Parse:
    """Parses each line of a text by itself: a break stands between two columns of a table."""

    def parse_texts(texts: Sequence[str]) -> list[Printed]:
        parts = [text.split("\n") for text in texts]
        trees = iter(parse([line for lines in parts for line in lines]))
        return [side_by_side([next(trees) for _ in lines]) for lines in parts]

    return parse_texts


_ADAPTERS: dict[str, tuple[Callable[[Parser], Parse], str | None]] = {
    "spacy": (_spacy, "en_core_web_sm"),
    "bllip": (_bllip, None),
    "stanza": (_stanza, "en"),
}
PARSERS = tuple(_ADAPTERS)
