"""The kernels by their definition: list every fragment, with its weight.

A fragment is a label (where it stops) or a tuple (label, fragment, ...) that keeps all of a node's
children, or under "partial-tree" some of them. Nothing here is shared with dtk, not even the table
of weights.
"""

import functools
import itertools
import math
from collections import Counter, defaultdict


def weight(kernel, decay, expanded, stopped, words):
    """From a fragment's numbers of expanded nodes, of inner nodes where it stops, and of words."""
    exponent = {
        "kermit": expanded + stopped,
        "kermit-2020": expanded + stopped + words - 1,
        "paper": expanded + stopped + words,
        "subset-tree": expanded,
        "subtree": expanded,
    }[kernel]
    return 0 if kernel == "subtree" and stopped else decay ** (exponent / 2)


def rooted_at(node):
    """Each (fragment, expanded, stopped, words) that expands `node`."""
    choices = [
        [(child.label, 0, 1, 0), *rooted_at(child)] if child.children else [(child.label, 0, 0, 1)]
        for child in node.children
    ]
    return expansions(node, choices)


def expansions(node, choices):
    for parts in itertools.product(*choices):
        fragments, expanded, stopped, words = zip(*parts, strict=True)
        yield (node.label, *fragments), 1 + sum(expanded), sum(stopped), sum(words)


def partial_rooted_at(node, offers=None):
    """Each (fragment, nodes, gaps) that starts at `node`. A leaf counts as a gap."""
    offers = offers or [list(partial_rooted_at(child)) for child in node.children]
    yield node.label, 1, 1
    for length in range(1, len(offers) + 1):
        for places in itertools.combinations(range(len(offers)), length):
            skipped = places[-1] - places[0] + 1 - length
            for parts in itertools.product(*(offers[place] for place in places)):
                fragments, nodes, gaps = zip(*parts, strict=True)
                yield (node.label, *fragments), 1 + sum(nodes), skipped + sum(gaps)


def features(tree, kernel, decay, gap=0.4):
    total = defaultdict(float)
    nodes = [tree]
    for node in nodes:
        nodes += node.children
        if kernel == "partial-tree":
            for fragment, count, gaps in partial_rooted_at(node):
                total[fragment] += decay ** (count / 2) * gap**gaps
        elif node.children:
            for fragment, *counts in rooted_at(node):
                total[fragment] += weight(kernel, decay, *counts)
            if kernel == "paper":
                total[node.label] += decay**0.5
    return total


def counted_kernel(a, b, kernel, decay, gap=0.4):
    of_a, of_b = features(a, kernel, decay, gap), features(b, kernel, decay, gap)
    return sum(value * of_b.get(fragment, 0) for fragment, value in of_a.items())


def smoothed_kernel(a, b, kernel, decay, similarity, gap=0.4):
    """Two fragments of one shape match by the product of their labels' `similarity`."""

    def match(x, y):
        if isinstance(x, str) and isinstance(y, str):
            return similarity(x, y)
        if isinstance(x, str) or isinstance(y, str) or len(x) != len(y):
            return 0
        return math.prod(map(match, x, y))

    of_a, of_b = features(a, kernel, decay, gap), features(b, kernel, decay, gap)
    return sum(u * v * match(x, y) for x, u in of_a.items() for y, v in of_b.items())


def summed_vector(tree, kernel, decay, binding, gap=0.4):
    @functools.cache
    def vector(fragment):
        if isinstance(fragment, str):
            return binding.label(fragment)
        head = binding.bind(vector(fragment[0]), vector("separator"))
        return functools.reduce(binding.bind, map(vector, fragment[1:]), head)

    return sum(value * vector(f) for f, value in features(tree, kernel, decay, gap).items())


def brackets(fragment):
    """With no difference between a word and a node where the fragment stops."""
    if isinstance(fragment, str):
        return f"({fragment})"
    return f"({' '.join([fragment[0], *map(brackets, fragment[1:])])})"


def listed(tree, kernel, decay, detail, gap=0.4, total=sum):
    """The sparse encoder's features: at each node the small fragments, and one for the others.

    `total` makes a fragment's weight from those of its occurrences.
    """
    if kernel == "partial-tree":
        return listed_partial(tree, decay, detail, gap, total)
    floor = {"subset-tree": max(1, detail - 2), "subtree": 0}.get(kernel, detail)
    weights = defaultdict(list)

    def visit(node):
        """Adds the features at and below `node`. Returns what its parent's may hold of it."""
        if not node.children:
            return [(node.label, 0, 0, 1)]
        candidates = list(expansions(node, map(visit, node.children)))
        limit = floor
        while len(kept := [x for x in candidates if size(kernel, *x[1:]) <= limit]) > detail**3:
            limit -= 1
        for fragment, *counts in kept:
            weights[fragment].append(weight(kernel, decay, *counts))
        others = Counter(rooted_at(node)) - Counter(kept)
        if rest := sum(n * weight(kernel, decay, *x[1:]) ** 2 for x, n in others.items()):
            weights[complete(node)].append(rest**0.5)
        if kernel == "paper":
            weights[node.label].append(decay**0.5)
        return [(node.label, 0, 1, 0), *kept]

    visit(tree)
    return {fragment: total(own) for fragment, own in weights.items()}


def listed_partial(tree, decay, detail, gap, total):
    weights = defaultdict(list)

    def visit(node):
        candidates = list(partial_rooted_at(node, list(map(visit, node.children))))
        limit, cap = detail + 3, detail**3 * max(1, len(node.children))
        while len(kept := [x for x in candidates if x[1] + 2 * x[2] <= limit]) > cap:
            limit -= 1
        for fragment, nodes, gaps in kept:
            weights[fragment].append(decay ** (nodes / 2) * gap**gaps)
        others = Counter(partial_rooted_at(node)) - Counter(kept)
        if rest := sum(n * decay ** x[1] * gap ** (2 * x[2]) for x, n in others.items()):
            weights[complete(node)].append(rest**0.5)
        return kept

    visit(tree)
    return {fragment: total(own) for fragment, own in weights.items()}


def size(kernel, expanded, stopped, words):
    stops_count, words_count = kernel != "subset-tree", kernel in ("kermit-2020", "paper")
    return expanded + stops_count * stopped + words_count * words


def complete(node):
    return (node.label, *map(complete, node.children)) if node.children else node.label
