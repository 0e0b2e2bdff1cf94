"""Layer-wise relevance propagation, from one logit of a Kermit down to its tree's vector."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from dtk.apps.classify.stages import Stages
from dtk.apps.explain.heat import RULES, Heat, attach_text, dense_heat
from dtk.base.errors import InputError
from dtk.base.settings import PARTIAL_TREE, check_choice
from dtk.encoding.encoder import Encoder, read_for
from dtk.trees.treebank import Treebank, words_of

EPSILON = 1e-9


@torch.no_grad()
def explain(
    stages: Stages,
    encoder: Encoder,
    classes: Sequence[str],
    tree: object,
    text: str | None,
    label: str | None,
    rule: str,
) -> Heat:
    """As `Kermit.explain`. The stages must be in evaluation mode."""
    check_choice("rule", rule, RULES)
    forest, single = read_for(encoder, tree)
    if not single:
        raise InputError("explain takes one tree")
    counts_lone_node = encoder.kernel == PARTIAL_TREE and forest.node_count() > 0
    if forest.rows_without_fragments() and not counts_lone_node:
        # Its heat tree is empty, which needs no warning.
        vector: Tensor | None = stages.head.weight.new_zeros(1, encoder.dim)
    else:
        vector = stages.vectors(Treebank(forest))
    assert vector is not None
    state = stages.states(words_of(forest) if text is None else [text])
    features = [x[0].double() for x in stages.features(vector, state)]
    logits = stages.logits(vector, state)[0].double()
    if label is None:
        index = int(logits.argmax())
    else:
        index = classes.index(check_choice("label", str(label), classes))
    weights = stages.head.weight[index].double().split([len(x) for x in features])
    direction = _through(stages.mlp, vector[0], weights[0])
    if rule == "paper":
        direction = direction * vector[0]
    found = dense_heat(encoder, forest, direction.cpu().numpy(), rule)
    attach_text(found, text)
    parts = [(w @ x).item() for w, x in zip(weights, features, strict=True)]
    found.prediction = {
        "label": classes[index],
        "probability": logits.softmax(0)[index].item(),
        "logit": logits[index].item(),
        "syntax": parts[0],
        "transformer": sum(parts[1:], 0.0),
        "bias": stages.head.bias[index].item(),
    }
    return found


def _through(mlp: nn.Sequential, vector: Tensor, weights: Tensor) -> Tensor:
    """LRP-ε. It carries relevance over activation, which is defined where an activation is zero."""
    x, steps = vector, []
    for layer in mlp:
        x = layer(x)
        if isinstance(layer, nn.Linear):
            steps.append((layer, x.double()))
    direction = weights
    for layer, before_relu in reversed(steps):
        relevance = before_relu.relu() * direction
        shares = relevance / (before_relu.abs() + EPSILON)  # an inactive unit has none to share
        direction = (shares.to(layer.weight.dtype) @ layer.weight).double()
    return direction
