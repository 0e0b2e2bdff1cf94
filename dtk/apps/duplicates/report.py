"""The HTML report: the largest groups side by side, with what their rows share marked."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

from dtk.apps.duplicates.groups import Findings, Group, Member, score_text
from dtk.apps.duplicates.marking import Fragments, shared_words
from dtk.apps.explain import pages
from dtk.apps.explain.drawing import as_text
from dtk.apps.quoting import Quote, first_line_of, has_source, quotes_of
from dtk.base.errors import count
from dtk.base.settings import PARTIAL_TREE
from dtk.base.terminal import progress_bar
from dtk.encoding.sparse import SparseEncoder
from dtk.io import hiding
from dtk.io.options import TREE_OPTIONS, Options
from dtk.trees.programs import code_rows

_MOST_CARDS, _MOST_LISTED = 6, 20  # rows of a group
_MOST_LINES, _CONTEXT, _LONGEST_LINE = 60, 2, 400  # of a row
_LONGEST_COMMENT, _DEEPEST_HANG = 4, 32  # in lines, and in characters for a line that wraps
_LINE_WORDS = 6  # prose is cut as if it had lines of so many words
_PLAIN, _SHARED, _OWN = b"\0", b"\1", b"\2"  # what a character is part of
_TAGS = {_PLAIN: "", _SHARED: "mark", _OWN: "b"}
_STYLE = """
p{max-width:60em;overflow-wrap:anywhere}h2{border-top-width:1px;margin-bottom:.6em}
mark{background:#dcebf7;color:#111}.text b,p b{background:#ffd9a8;color:#5c2400}
.family{display:grid;gap:10px;margin:10px 0;align-items:start;
grid-template-columns:repeat(auto-fit,minmax(min(100%,var(--least,340px)),1fr))}
.family:has(.code){--least:520px}
article{border:1px solid #ccc;border-radius:4px;min-width:0}
article header{padding:5px 8px;background:#f4f4f4;font-size:13px;overflow-wrap:anywhere}
.role{font-weight:600;margin-right:.6em;color:#1c6b32}.dropped .role{color:#9b2c1c}
.text{padding:8px;line-height:1.55;overflow-wrap:anywhere;color:#666}
.code{font:12.5px/1.45 ui-monospace,'DejaVu Sans Mono',Menlo,Consolas,monospace;tab-size:4;
padding-left:0}
.code div{white-space:pre-wrap;min-height:1.45em;position:relative;
padding-left:calc(7ch + var(--hang,0ch));text-indent:calc(-1*var(--hang,0ch))}
.code div::before{content:attr(data-line);position:absolute;left:0;width:6ch;text-align:right;
text-indent:0;color:#888;font-weight:400}
.code .differs::before{color:#b45300;font-weight:700}
.cut{font:italic 13px system-ui,sans-serif;color:#555;background:#f4f4f4;padding:1px 6px}
summary{cursor:pointer;color:#555}li{overflow-wrap:anywhere;font-size:13px}
@media(max-width:600px){body{margin:1em .6em}.code{overflow-x:auto}.code div{white-space:pre}}
"""
_KEY = (
    "Each dropped row follows its match, and is scored against that. A word is <mark>shared</mark> "
    "if a fragment of both rows covers it, and otherwise it <b>differs</b>. In a match, a word "
    "differs if any row after it lacks it. Grey is for what was not compared, and for the "
    "punctuation that both have around a difference."
)


def page(findings: Findings, top: int) -> Iterator[str]:
    """Yields a page that needs no other file and has no scripts, with the `top` largest groups."""
    settings = findings.found.settings
    title = "Near-duplicates" if findings.against is None else "Matches between two corpora"
    is_code = bool(code_rows(findings.trees._forest).any())
    lines = findings.summary(), _settings_line(settings, is_code)
    yield pages.head(title, "<br>".join(map(as_text, lines)), _STYLE)
    if top and len(findings):
        yield f"<p>{_KEY}</p>\n"
    kernel = {name: settings[name] for name in ("decay", "kernel", "gap")}
    encoder = SparseEncoder(**kernel, normalize=True, binary=True)
    options = Options.of_trees({name: settings[name] for name in TREE_OPTIONS})
    for group in progress_bar(findings.largest(top), "groups", min(top, len(findings))):
        yield from _group(group, encoder, options)
    if len(findings) > top:
        rest = count(len(findings) - top, "more group")
        yield f"<h2>Not shown: {rest}</h2><p>Raise --top, or list them all with -o FILE.csv.</p>\n"
    yield pages.FOOT


def _settings_line(settings: dict[str, Any], is_code: bool) -> str:
    parts = [f"Weighting {settings['weighting']}", f"kernel {settings['kernel']}"]
    parts.append(f"decay {settings['decay']}")
    parts += [f"gap {settings['gap']}"] if settings["kernel"] == PARTIAL_TREE else []
    line, hidden = ", ".join(parts), settings["hide_words"]
    if settings["drop_words"]:
        return f"{line}. Words are dropped, so any word with the same tag counts as shared."
    if hidden == hiding.CONTENT and is_code:
        return f"{line}. Variables' names are hidden, so a renamed one counts as shared."
    if hidden:
        which = "Content words" if hidden == hiding.CONTENT else f"Words under {' '.join(hidden)}"
        return f"{line}. {which} are hidden, so another with the same tag counts as shared."
    return f"{line}."


def _group(group: Group, encoder: SparseEncoder, options: Options) -> Iterator[str]:
    yield f'<section><h2 id="group-{group.number}">{group.title}</h2>\n'
    families = group.sample(_MOST_CARDS)
    for family in families:
        head, *others = (Fragments(member.alone._forest, encoder, options) for member in family)
        of_head, of_others = zip(*(shared_words(head, other) for other in others), strict=True)
        in_all = {word: True for word in of_head[0] if all(own.get(word) for own in of_head)}
        in_all |= {word: False for own in of_head for word in own if not own[word]}
        yield f'<div class="family">{"".join(map(_card, family, [in_all, *of_others]))}</div>\n'
    shown = {(member.role, member.row) for family in families for member in family}
    if rest := group.size - len(shown):
        left_out = (x for x in itertools.chain(*group.families) if (x.role, x.row) not in shown)
        items = [f"<li>{_caption(x)}</li>" for x in itertools.islice(left_out, _MOST_LISTED)]
        items += [f"<li>and {rest - len(items):,} more</li>"] * (rest > len(items))
        title = f"Not shown: {count(rest, 'more row')} of this group"
        yield f"<details><summary>{title}</summary><ul>{''.join(items)}</ul></details>\n"
    yield "</section>\n"


def _caption(member: Member) -> str:
    score = "" if member.score is None else f" {score_text(member.score)}"
    role = f'<span class="role">{member.role}{score}</span>'
    return f'<span class="{member.role}">{role} <bdi>{as_text(member.place)}</bdi></span>'


def _card(member: Member, is_shared: dict[int, bool]) -> str:
    row = member.alone
    (quote,) = quotes_of(row)
    kinds = _kinds(quote, is_shared)
    if has_source(cells := row._cells[0]):
        text = f'<div class="text code">{_code(quote.sentence, kinds, first_line_of(cells))}</div>'
    else:
        text = f'<div class="text" dir="auto">{_prose(quote, kinds)}</div>'
    return f"<article><header>{_caption(member)}</header>{text}</article>"


def _kinds(quote: Quote, is_shared: dict[int, bool]) -> bytes:
    """Says what each character is part of. Spaces between two words of one kind go with them."""
    kinds, last_end = bytearray(len(quote.sentence)), 0
    for (start, end), word in sorted((quote.spans[word], word) for word in is_shared):
        if start == end:  # as for a token that a parser found missing
            continue
        kind = _SHARED if is_shared[word] else _OWN
        if kinds[last_end - 1 : last_end] == kind and not quote.sentence[last_end:start].strip(" "):
            start = min(start, last_end)
        kinds[start:end], last_end = kind * (end - start), end
    return bytes(kinds)


def _code(text: str, kinds: bytes, first_line: int) -> str:
    """Renders source in its own lines, which are numbered as in its file, less their margin."""
    margin = min(map(len, re.findall(r"^[ \t]*(?=\S)", text, re.MULTILINE)), default=0)
    lines = [slice(x.start() + margin, x.end()) for x in re.finditer("^.*", text, re.MULTILINE)]
    parts = []
    for is_shown, numbers in _runs([kinds[line] for line in lines]):
        if not is_shown:
            note = _cut(count(len(numbers), "line"), b"".join(kinds[lines[x]] for x in numbers))
            parts.append(f"<div>{note}</div>")
        for number in numbers if is_shown else ():
            own, marks = text[lines[number]], kinds[lines[number]]
            hang = min(len(own.expandtabs(4)) - len(own.lstrip().expandtabs(4)) + 4, _DEEPEST_HANG)
            style = ' class="differs"' * (_OWN in marks) + f' style="--hang:{hang}ch"'
            parts.append(
                f'<div data-line="{first_line + number}"{style}>{_marked(own, marks)}</div>'
            )
    return "".join(parts)


def _prose(quote: Quote, kinds: bytes) -> str:
    starts = sorted(start for start, _ in quote.spans)
    cuts = [0, *starts[_LINE_WORDS::_LINE_WORDS], len(quote.sentence)]
    lines, parts = list(itertools.starmap(slice, itertools.pairwise(cuts))), []
    for is_shown, numbers in _runs([kinds[line] for line in lines]):
        whole = slice(cuts[numbers[0]], cuts[numbers[-1] + 1])
        if is_shown:
            parts.append(_marked(quote.sentence[whole], kinds[whole], _LONGEST_LINE * len(numbers)))
        else:
            words = min(len(starts), (numbers[-1] + 1) * _LINE_WORDS) - numbers[0] * _LINE_WORDS
            parts.append(_cut(count(words, "word"), kinds[whole]) + " ")
    return "".join(parts)


def _runs(kinds: Sequence[bytes]) -> Iterator[tuple[bool, list[int]]]:
    """Splits a row's lines into runs that are shown or not.

    Those near a difference come first. Of a long comment, only the first line is shown.
    """
    lines, wanted = range(len(kinds)), list[int]()
    for is_compared, run in itertools.groupby(lines, lambda x: any(kinds[x])):
        own = list(run)
        wanted += own if is_compared or len(own) <= _LONGEST_COMMENT else own[:1]
    differs = [_OWN in line for line in kinds]
    near = (x for x in wanted if x <= _CONTEXT or any(differs[x - _CONTEXT : x + _CONTEXT + 1]))
    shown = {*list(dict.fromkeys([*near, *wanted]))[:_MOST_LINES]}
    return ((is_shown, [*run]) for is_shown, run in itertools.groupby(lines, shown.__contains__))


def _cut(what: str, kinds: bytes) -> str:
    content = "with differences" if _OWN in kinds else "shared" if any(kinds) else "not compared"
    return f'<span class="cut">{what} left out, {content}</span>'


def _marked(text: str, kinds: bytes, most: int = _LONGEST_LINE) -> str:
    """Renders a text with its marks, up to `most` characters."""
    parts = []
    for run in re.finditer(rb"\x00+|\x01+|\x02+", kinds[:most]):
        piece = "\t".join(map(as_text, text[run.start() : run.end()].split("\t")))
        parts.append(f"<{tag}>{piece}</{tag}>" if (tag := _TAGS[run[0][:1]]) else piece)
    if len(text) > most:
        parts.append(" " + _cut(count(len(text) - most, "character"), kinds[most:]))
    return "".join(parts)
