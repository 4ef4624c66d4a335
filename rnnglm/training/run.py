"""From inputs and settings to a trained model folder."""

import math
import time
from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np
import torch

from rnnglm.folder import ModelFolder, PathLike, choose_device
from rnnglm.models.base import NeuralModel
from rnnglm.models.registry import model_class
from rnnglm.progress import logger
from rnnglm.settings import option_name
from rnnglm.subwords import Subwords
from rnnglm.training.corpus import Corpus
from rnnglm.training.recorder import Recorder
from rnnglm.training.trainer import Trainer
from rnnglm.vocabulary import Vocabulary
from treebanks import Input, InputError, ReadOptions, read_sentences, read_trees


@dataclass(frozen=True)
class TrainingResult:
    model: str
    folder: str
    parameters: int
    vocabulary: int
    epochs: float
    best_epoch: float
    dev_perplexity: float
    """For an RNNG, of the words together with their gold trees."""
    sentences_per_second: float
    """During updates, so without evaluation, saving and proposal fitting."""
    seconds: float
    """All told, over every sitting of a resumed run."""


class TrainingRun:
    """Making one reads and checks everything, and changes no file. Then `fit`, then `close`.

    Until `close`, the folder holds a checkpoint, and the same arguments resume the run.
    """

    def __init__(
        self,
        model: str,
        train: Input,
        dev: Input,
        out: PathLike,
        *,
        vocabulary: PathLike | None = None,
        overwrite: bool = False,
        device: str = "auto",
        read: ReadOptions | None = None,
        **settings: Any,
    ) -> None:
        """`settings` are the fields of `TrainingSettings` and of the model's config."""
        self._started = time.monotonic()
        kind = model_class(model)
        own = {f.name: settings.pop(f.name) for f in fields(kind.config_type) if f.name in settings}
        if strays := settings.keys() - {field.name for field in fields(kind.settings_type)}:
            raise InputError(f"{option_name(min(strays))} is not a setting of the {model} model")
        if settings.get("subwords") and (vocabulary or "min_count" in settings):
            raise InputError("--subwords leaves no word unknown: drop --min-count and --vocabulary")
        config = kind.config_type(**own)
        self.settings = kind.settings_type(**settings)
        self.device = choose_device(device)
        self.folder = ModelFolder(out)
        if self.folder.files() and not self.folder.checkpoint.exists() and not overwrite:
            raise InputError(
                f"already holds a model ({self.folder.files()[0].name}). "
                "Choose another --out, or pass --overwrite",
                str(out),
            )
        self.folder.check_writable()

        reader = read_trees if kind.uses_trees else read_sentences
        train_data, dev_data = reader(train, read), reader(dev, read)
        words = (
            Subwords.learn(train_data, self.settings.subwords)
            if self.settings.subwords
            else Vocabulary.build(train_data, min_count=self.settings.min_count, file=vocabulary)
        )
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(self.settings.seed)
            network = kind.for_corpus(config, words, train_data)
        train_corpus = Corpus(network, train_data, is_dev=False)
        dev_corpus = Corpus(network, dev_data, is_dev=True)

        recipe = {
            "model": model,
            "train": train_corpus.hash,
            "dev": dev_corpus.hash,
            "vocabulary": words.hash,
            **asdict(config),
            **asdict(self.settings),
        }
        network.to(self.device)
        self.trainer: Recorder
        if isinstance(network, NeuralModel):
            network.start_from(np.concatenate(train_corpus.examples))
            self.trainer = Trainer(
                network, train_corpus, dev_corpus, self.settings, self.folder, recipe
            )
        else:
            self.trainer = Recorder(network, train_corpus, dev_corpus, self.folder, recipe)
        if self.folder.checkpoint.exists():
            try:
                self.trainer.resume()
            except InputError:
                if not overwrite:
                    raise
        self._earlier_seconds = self.trainer.state.seconds
        self._budget = 60 * (self.settings.max_minutes or math.inf)
        self.parameters = network.parameter_count
        logger.info(
            f"{model}: {self.parameters:,} parameters, {len(words):,} token types, "
            f"{len(train_data):,} training sentences, on {self.device}"
        )

    @property
    def seconds(self) -> float:
        return self._earlier_seconds + time.monotonic() - self._started

    @property
    def seconds_left(self) -> float:
        return self._budget - self.seconds

    def fit(self, budget_share: float = 1.0) -> None:
        # The caller's random numbers are left as they were.
        with torch.random.fork_rng([self.device] if self.device.type == "cuda" else []):
            self.trainer.run(self._started, self._budget * budget_share)

    def close(self) -> TrainingResult:
        self.folder.checkpoint.unlink(missing_ok=True)
        state = self.trainer.state
        return TrainingResult(
            model=self.trainer.model.name,
            folder=str(self.folder.path),
            parameters=self.parameters,
            vocabulary=len(self.trainer.model.vocabulary),
            epochs=state.log[-1]["epoch"],
            best_epoch=state.best["epoch"],
            dev_perplexity=state.best["dev_perplexity"],
            sentences_per_second=state.sentences / state.update_seconds,
            seconds=self.seconds,
        )
