"""The recursion in plain torch, for autograd to differentiate. It shares no code with the core."""

import functools
import itertools
import math

import torch

from tests.support import BINDINGS


def weights(kernel, decay, gap):
    q = decay**0.5
    return {
        "kermit": (q, q, 1, 0, 1),
        "kermit-2020": (q, q, q, 0, 1 / q),
        "paper": (q, q, q, q, 1),
        "subset-tree": (q, 1, 1, 0, 1),
        "subtree": (q, 0, 1, 0, 1),
        "partial-tree": (q, gap, gap, 0, 1),
    }[kernel]


def bind(method, shuffles, u, v):
    dim = u.shape[-1]
    if method == "convolution":
        left, right = (torch.fft.rfft(x[..., p]) for x, p in zip((u, v), shuffles, strict=True))
        return torch.fft.irfft(left * right, dim)
    left, right = (torch.complex(*x.view(-1, 2, 8).unbind(1)).flatten() for x in (u, v))
    bins = (left[shuffles[0]] * right[shuffles[1]]).view(-1, 8)
    return torch.cat([bins.real, bins.imag], 1).flatten() * math.sqrt(dim / 2)


def learned_vectors(layer, rows):
    """Each learned label's vector: its row's direction, at the length of its hashed vector."""
    binding = BINDINGS[layer.encoder.method](layer.encoder.dim, layer.encoder.seed)
    return {
        label: row / row.norm() * torch.from_numpy(binding.label(label)).norm()
        for label, row in zip(layer.labels, rows, strict=True)
    }


def encode(encoder, trees, learned=None, words=None, decay=None):
    """`learned` maps labels to vectors, and `words` has a vector for each word in turn."""
    binding = BINDINGS[encoder.method](encoder.dim, encoder.seed)
    times = functools.partial(bind, encoder.method, [torch.tensor(p) for p in binding.shuffles])
    node, stop, word, lone, scale = weights(
        encoder.kernel, encoder.decay if decay is None else decay, encoder.gap
    )
    words = None if words is None else iter(words)

    def hashed(label):
        return torch.from_numpy(binding.label(label))

    def subsequences(head, ups):
        for length in range(1, len(ups) + 1):
            for places in itertools.combinations(range(len(ups)), length):
                skipped = places[-1] - places[0] + 1 - length
                yield encoder.gap**skipped * functools.reduce(times, (ups[i] for i in places), head)

    def up(tree, terms):
        x = learned[tree.label] if tree.label in (learned or {}) else hashed(tree.label)
        if encoder.kernel == "partial-tree":
            x = x if tree.children or words is None else next(words)
            ups = [up(child, terms) for child in tree.children]
            terms.append(node * (stop * x + sum(subsequences(times(x, hashed("separator")), ups))))
            return terms[-1]
        if not tree.children:
            return word * (x if words is None else next(words))
        ups = [up(child, terms) for child in tree.children]
        s = node * functools.reduce(times, ups, times(x, hashed("separator")))
        terms.append(s + lone * x)
        return stop * x + s

    rows = []
    for tree in trees:
        terms = [torch.zeros(encoder.dim, dtype=torch.float64)]
        for root in [tree] if tree.label else tree.children:
            up(root, terms)
        rows.append(scale * sum(terms))
    out = torch.stack(rows)
    return torch.nn.functional.normalize(out, eps=1e-300) if encoder.normalize else out
