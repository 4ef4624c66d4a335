"""Counting a treebank, and writing it in other forms."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from treebanks.drawing import outline, svg
from treebanks.tree import Tree


@dataclass(frozen=True)
class Statistics:
    trees: int
    words: int
    word_types: int
    phrases: int
    labels: int
    longest_sentence: int
    deepest_tree: int
    longest_unary_chain: int


def statistics(trees: Sequence[Tree]) -> Statistics:
    return Statistics(
        trees=len(trees),
        words=sum(len(tree.words) for tree in trees),
        word_types=len({word for tree in trees for word in tree.words}),
        phrases=sum(len(tree.phrases) for tree in trees),
        labels=len({label for tree in trees for label, _, _ in tree.phrases}),
        longest_sentence=max(len(tree.words) for tree in trees),
        deepest_tree=max(tree.depth() for tree in trees),
        longest_unary_chain=max(tree.longest_unary_chain() for tree in trees),
    )


WRITERS: dict[str, Callable[[Tree], str]] = {
    "brackets": Tree.brackets,
    "tagged": lambda tree: tree.brackets(with_tags=True),
    "words": lambda tree: " ".join(tree.words),
    "actions": lambda tree: " ".join(
        f"{kind}({value})" if value else kind for kind, value in tree.actions()
    ),
}
"""Each form's name, and the function that writes a tree in it on one line."""
FORMS = [*WRITERS, "outline", "svg"]


def write_trees(trees: Sequence[Tree], form: str) -> str:
    if form == "svg":
        return svg(trees)
    return (
        "\n\n".join(map(outline, trees))
        if form == "outline"
        else "\n".join(map(WRITERS[form], trees))
    )
