"""Training and gold-tree scoring speed beside aistairc/rnng-pytorch with --fixed_stack.

Both are stack-only RNNGs of 256 units and 2 layers in fp32, and get the same batches of 32
trees in the same process. The two take turns, after a warm-up, and medians are reported.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import click
import numpy as np
import torch

from rnnglm import Vocabulary
from rnnglm.rnng.model import Rnng
from rnnglm.settings import RnngConfig
from rnnglm.training.optimizer import Optimizer
from treebanks import Tree, read_trees
from treebanks.tree import GEN, NT

BATCH_SIZE = 32
# The peer's defaults for the groups of similar length from which it draws batches.
PEER_GROUP_SIZE = 1024
PEER_LENGTH_SPREAD = 20
Job = Callable[[], None]


def our_jobs(model: Rnng, batches: list[list[Tree]]) -> dict[str, Job]:
    encoded = [[model.encode(tree) for tree in batch] for batch in batches]
    optimizer = Optimizer(model, learning_rate=0.001, weight_decay=0.3)
    average = [parameter.detach().clone() for parameter in model.parameters()]

    def train() -> None:
        model.train()
        for batch in encoded:
            optimizer.update(-model(batch).mean(), step=100, done=0)
            # The trainer's running average of the weights is part of our cost.
            for mean, now in zip(average, model.parameters(), strict=True):
                mean.lerp_(now.detach(), 0.1)

    @torch.inference_mode()
    def score() -> None:
        model.eval()
        for batch in encoded:
            model(batch).sum().item()

    return {"training": train, "scoring": score}


def peer_jobs(peer: Path, ours: Rnng, batches: list[list[Tree]]) -> dict[str, Job]:
    """The calls that the peer's train.py makes for a batch, with its default settings."""
    sys.path.insert(0, str(peer))
    from action_dict import TopDownActionDict
    from fixed_stack_models import FixedStackRNNG
    from utils import get_top_down_max_stack_size

    actions = TopDownActionDict(list(ours.labels))
    model = FixedStackRNNG(
        actions, len(ours.vocabulary) + 1, 0, w_dim=256, h_dim=256, num_layers=2, dropout=0.3
    )
    optimizer = torch.optim.Adam(model.parameters(), lr=0.001)

    def padded(rows: list[list[int]]) -> torch.Tensor:
        return torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, rows)), batch_first=True)

    def encode(batch: list[Tree]) -> tuple[torch.Tensor, torch.Tensor, int]:
        names = [
            [
                f"NT({x})" if kind == NT else "SHIFT" if kind == GEN else kind
                for kind, x in tree.actions()
            ]
            for tree in batch
        ]
        words = [[token + 1 for token in ours.vocabulary.encode(tree.words)] for tree in batch]
        stack_size = max(map(get_top_down_max_stack_size, names))
        return padded(words), padded(list(map(actions.to_id, names))), stack_size

    encoded = list(map(encode, batches))

    def loss(words: torch.Tensor, moves: torch.Tensor, stack_size: int) -> torch.Tensor:
        word_ends = torch.ones_like(words, dtype=torch.bool)
        return model(words, moves, stack_size_bound=stack_size, subword_end_mask=word_ends)[0]

    def train() -> None:
        model.train()
        for batch in encoded:
            optimizer.zero_grad()
            (loss(*batch) / BATCH_SIZE).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 5)
            optimizer.step()

    @torch.no_grad()
    def score() -> None:
        model.eval()
        for batch in encoded:
            loss(*batch).item()

    return {"training": train, "scoring": score}


def draw_batches(trees: list[Tree], count: int) -> list[list[Tree]]:
    """Grouped by length as the peer groups them, and spread evenly over the lengths."""
    groups: list[list[Tree]] = []
    for tree in sorted(trees, key=lambda tree: len(tree.words)):
        if (
            not groups
            or len(groups[-1]) == PEER_GROUP_SIZE
            or len(tree.words) - len(groups[-1][0].words) >= PEER_LENGTH_SPREAD
        ):
            groups.append([])
        groups[-1].append(tree)
    group_of = [group for group in groups for _ in group]
    rng = np.random.default_rng(0)
    chosen = (group_of[int((i + 0.5) * len(trees) / count)] for i in range(count))
    return [[group[i] for i in rng.permutation(len(group))[:BATCH_SIZE]] for group in chosen]


def seconds(job: Job) -> float:
    started = time.perf_counter()
    job()
    return time.perf_counter() - started


@click.command(help=__doc__)
@click.argument("peer", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("treebank", metavar="INPUT")
@click.option("--batches", default=10, show_default=True, help="Batches in each round.")
@click.option("--rounds", default=5, show_default=True)
def main(peer: Path, treebank: str, batches: int, rounds: int) -> None:
    trees = read_trees(treebank)
    config = RnngConfig(conditioning="stack", composition="bilstm", layers=2)
    model = Rnng.for_corpus(config, Vocabulary.build(trees), trees)
    chosen = draw_batches(trees, batches)
    ours, theirs = our_jobs(model, chosen), peer_jobs(peer, model, chosen)
    count = sum(map(len, chosen))
    for task in ours:
        _, *times = [(seconds(ours[task]), seconds(theirs[task])) for _ in range(rounds + 1)]
        ratios = [peer_time / our_time for our_time, peer_time in times]
        our_rate, peer_rate = (count / statistics.median(each) for each in zip(*times, strict=True))
        row = {
            "task": task,
            "threads": torch.get_num_threads(),
            "words_per_tree": round(sum(len(t.words) for b in chosen for t in b) / count, 1),
            "rnnglm_trees_per_second": round(our_rate, 1),
            "peer_trees_per_second": round(peer_rate, 1),
            "ratio": round(statistics.median(ratios), 2),
            "ratio_range": [round(min(ratios), 2), round(max(ratios), 2)],
        }
        click.echo(json.dumps(row))


if __name__ == "__main__":
    main()
