"""A walk over nested objects of any kind, which always ends."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from dtk.base.errors import InputError

_MAX_NODES = 5_000_000  # the core's limit for one example
_NO_MORE = object()


class Parts(NamedTuple):
    """A node's label and children. It is also a node itself, where the source has no object."""

    label: object
    children: Iterable[Any] = ()


def walk(
    root: object, parts_of: Callable[[Any], tuple[object, Iterable[Any]]]
) -> Iterator[str | None]:
    """Depth first: a node's label on entering it, and None on leaving it."""
    # From the root down: the children still to visit, the label, the identity, and the node
    # itself, which is held so that no other object can take its id.
    path: list[tuple[Iterator[Any], str, object, object]] = []
    on_path: set[object] = set()
    node, parent = root, ""
    for _ in range(_MAX_NODES):
        name, children = node if isinstance(node, Parts) else parts_of(node)
        label = "" if name is None else str(name)
        if path and not label:
            raise InputError(f"a child of {parent[:60]!r} has an empty label")
        # The nodes of a graph are often numbers or names, and then two that are equal are one.
        identity: object = (node,) if type(node) in (int, str) else id(node)
        if identity in on_path:
            raise InputError(f"the nodes form a cycle: {label[:60]!r} is its own descendant")
        on_path.add(identity)
        path.append((iter(children), label, identity, node))
        yield label
        while path:
            remaining, parent, identity, _held = path[-1]
            if (node := next(remaining, _NO_MORE)) is not _NO_MORE:
                break
            path.pop()
            on_path.remove(identity)
            yield None
        if not path:
            return
    # A cycle gets here if its nodes are new objects each time round.
    raise InputError(f"the tree has more than the limit of {_MAX_NODES} nodes, or has a cycle")
