import random
from pathlib import Path

import pytest
import torch
from click.testing import CliRunner

import samplers
from cli.main import main
from treebanks.grammar import HARBOUR

SHARED = Path(__file__).parents[2] / "shared"
TINY = {"size": 16, "layers": 1, "epochs": 2, "learning_rate": 0.1, "device": "cpu"}

# The models here are too small to gain from threads.
torch.set_num_threads(1)


def write_treebank(path, count, seed):
    rng = random.Random(seed)
    path.write_text("".join(f"{HARBOUR.sample(rng)}\n" for _ in range(count)))
    return path


@pytest.fixture(scope="session")
def treebank(tmp_path_factory):
    folder = tmp_path_factory.mktemp("treebank")
    sizes = {"train": 300, "dev": 30, "test": 20}
    return {name: write_treebank(folder / f"{name}.mrg", n, n) for name, n in sizes.items()}


@pytest.fixture(scope="session")
def trained(tmp_path_factory, treebank):
    """A tiny folder of each model. Tests that change one must copy it first."""
    folders = {name: tmp_path_factory.mktemp(name) for name in ("rnng", "lstm")}
    for name, folder in folders.items():
        samplers.train(name, treebank["train"], treebank["dev"], folder, **TINY)
    return folders


@pytest.fixture
def shared():
    if not (SHARED / "data").is_dir():
        pytest.skip("needs the corpora in ../shared")
    return SHARED


@pytest.fixture
def run():
    """Runs a command. Any exception that would be a traceback fails the test."""

    def invoke(*arguments, status=0, stdin=None):
        result = CliRunner().invoke(main, list(map(str, arguments)), stdin, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return invoke
