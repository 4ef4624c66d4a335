"""Slow oracles that share no logic with the engine: an RNNG that takes one action at a time
with torch's own LSTMs, and every tree of a sentence."""

from functools import cache
from itertools import product

import torch

from rnnglm.rnng.model import Rnng
from rnnglm.settings import RnngConfig
from rnnglm.vocabulary import Vocabulary
from treebanks import Tree


def random_rnng(words="abc", labels="XY", **config):
    """In double precision, with weights large enough for every part to matter."""
    torch.manual_seed(0)
    model = Rnng(RnngConfig(**{"size": 6, **config}), Vocabulary(words), list(labels)).double()
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.4)
    return model.eval()


def random_tree(rng, words="abc", labels="XY", depth=4):
    def actions(depth):
        yield "NT", rng.choice(labels)
        for _ in range(rng.choice([1, 1, 2, 2, 3, 4])):
            yield from (
                actions(depth - 1)
                if depth > 1 and rng.random() < 0.5
                else [("GEN", rng.choice(words))]
            )
        yield "REDUCE", ""

    return Tree.from_actions(actions(depth))


def last_state(layers, vectors):
    if not vectors:
        return layers[0].weight_hh_l0.new_zeros(layers[0].hidden_size)
    states = torch.stack(vectors)
    for layer in layers:
        states, _ = layer(states)
    return states[-1]


def compose(model, label, children):
    size = model.config.size
    forward, _ = model.composition(torch.stack([label, *children]))
    # The reverse direction reads from the end, so the label goes last.
    backward, _ = model.composition(torch.stack([*children, label]))
    return model.composition_output(torch.cat([forward[-1, :size], backward[0, size:]])).relu()


def log_joint(model, tree):
    return prefix_log_prob(model, tree.actions())


def prefix_log_prob(model, actions):
    config = model.config
    stack, words, moves = [], [], []
    # For each open constituent: its place on the stack, and the unary chain of each child.
    opened = []
    total = 0
    for kind, value in actions:
        features = last_state(model.readers["stack"], stack)
        if config.conditioning == "full":
            features = features + last_state(model.readers["words"], words)
            features = features + last_state(model.readers["moves"], moves)
        chains = opened[-1][1] if opened else []
        may_reduce = len(chains) > 1 or (len(chains) == 1 and chains[0] < config.max_unary)
        legal = [bool(opened), may_reduce] + [len(opened) < config.max_open] * len(model.labels)
        move = {"GEN": 0, "REDUCE": 1}.get(kind) if kind != "NT" else 2 + model.labels.index(value)
        assert legal[move]
        logits = model.move_output(features)
        total = total + logits[move] - logits[torch.tensor(legal)].logsumexp(0)

        if kind == "NT":
            opened.append((len(stack), []))
            stack.append(model.label_embedding.weight[move - 2])
        elif kind == "GEN":
            [token] = model.vocabulary.encode([value])
            total = total + (model.words.weight @ features + model.words.bias).log_softmax(0)[token]
            words.append(model.words.embed(torch.tensor([token]))[0])
            stack.append(words[-1])
            chains.append(0)
        else:
            place, _ = opened.pop()
            stack[place:] = [compose(model, stack[place], stack[place + 1 :])]
            if opened:
                opened[-1][1].append(chains[0] + 1 if len(chains) == 1 else 1)
        if config.conditioning == "full":
            moves.append(model.move_embedding.weight[move])
    return total


def all_trees(words, labels, max_open, max_unary):
    """Built span by span, with no use of the transition system."""

    @cache
    def constituents(start, end, depth):
        if depth == 0:
            return []
        inner = sequences(start, end, depth - 1)
        allowed = [x for x in inner if sum(p[1:] == (start, end) for p in x) < max_unary]
        return [((label, start, end), *phrases) for label in labels for phrases in allowed]

    @cache
    def sequences(start, end, depth):
        if start == end:
            return [()]
        found = list(sequences(start + 1, end, depth))
        for split in range(start + 1, end + 1):
            pairs = product(constituents(start, split, depth), sequences(split, end, depth))
            found += [first + rest for first, rest in pairs]
        return found

    return [Tree(tuple(words), phrases) for phrases in constituents(0, len(words), max_open)]
