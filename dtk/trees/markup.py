"""The elements of ElementTree and lxml, in brackets."""

from collections.abc import Iterator
from typing import Any

from dtk.base.errors import InputError
from dtk.trees.tree import print_nested
from dtk.trees.walk import Parts


def xml_document(document: Any) -> str:
    if (root := document.getroot()) is None:
        raise InputError("the ElementTree has no root element")
    return xml_element(root)


def xml_element(root: Any) -> str:
    """Each element becomes `(tag (@attribute words...)... words and elements...)`."""
    return print_nested(root, _parts)


def _parts(element: Any) -> Parts:
    if not callable(element.tag):
        return Parts(element.tag, _content(element))
    # The tag of any other kind of node is the function that makes that kind.
    if element.tag.__name__ == "Comment":
        return Parts("#comment", _words(element.text))
    if element.tag.__name__ == "Entity":  # one that lxml did not resolve
        return Parts(element.text)
    target = getattr(element, "target", None)  # ElementTree has it at the start of the text
    return Parts("#instruction", _words(target) + _words(element.text))


def _content(element: Any) -> Iterator[Any]:
    for name in sorted(element.attrib, key=str):
        yield Parts(f"@{name}", _words(element.get(name)))
    yield from _words(element.text)
    for child in element:
        yield child
        yield from _words(child.tail)


def _words(text: object) -> list[Parts]:
    return [] if text is None else [Parts(word) for word in str(text).split()]
