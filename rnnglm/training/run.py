"""From inputs and settings to a trained model folder."""

import math
import time
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

import numpy as np
import torch

from rnnglm.folder import ModelFolder, PathLike, choose_device
from rnnglm.models.base import LanguageModel, NeuralModel
from rnnglm.models.registry import model_class
from rnnglm.progress import logger
from rnnglm.settings import (
    WORDS_FOR_TWO_LAYERS,
    ModelConfig,
    Settings,
    TrainingSettings,
    option_name,
    translation_defaults,
)
from rnnglm.training import data
from rnnglm.training.corpus import Corpus
from rnnglm.training.recorder import Recorder
from rnnglm.training.trainer import Trainer
from treebanks import Input, InputError, ReadOptions, Sentence
from treebanks.parallel import read_targets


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
    left_out: int = 0
    """Training pairs that were not used."""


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
        train_source: Input | None = None,
        dev_source: Input | None = None,
        annotate: data.Annotate | None = None,
        vocabulary: PathLike | None = None,
        overwrite: bool = False,
        device: str = "auto",
        read: ReadOptions | None = None,
        **settings: Any,
    ) -> None:
        """`settings` are the fields of `TrainingSettings` and of the model's config."""
        self._started = time.monotonic()
        kind = model_class(model)
        if (train_source is None) != (dev_source is None):
            raise InputError("--train-source and --dev-source go together")
        if annotate and not kind.uses_trees:
            raise InputError(f"the {model} model uses no trees, so it takes no --parser")
        needs_trees, is_closed = (
            kind.uses_trees and not annotate,
            vocabulary or "min_count" in settings,
        )
        if settings.get("subwords") and is_closed:
            raise InputError("--subwords leaves no word unknown: drop --min-count and --vocabulary")
        if train_source is not None:
            settings = translation_defaults(model, subwords=not is_closed) | settings
        config, self.settings = _split(kind, settings)
        self.device = choose_device(device)
        self.folder = ModelFolder(out)
        if self.folder.files() and not self.folder.checkpoint.exists() and not overwrite:
            raise InputError(
                f"already holds a model ({self.folder.files()[0].name}). "
                "Choose another --out, or pass --overwrite",
                str(out),
            )
        self.folder.check_writable()

        if train_source is None:
            train_data, blanks = read_targets(train, None, read, trees=needs_trees), 0
        else:
            train_data, blanks = data.read_training_pairs(train, train_source, read)
        dev_data = read_targets(dev, dev_source, read, trees=needs_trees and dev_source is None)
        if kind.uses_trees:
            train_data, dev_data = (data.with_trees(x, annotate) for x in (train_data, dev_data))
        is_large = sum(len(each.words) for each in train_data) > WORDS_FOR_TWO_LAYERS
        if is_large and isinstance(config, ModelConfig) and "layers" not in settings:
            config = replace(config, layers=2)
        words = data.make_vocabulary(train_data, self.settings, vocabulary)
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(self.settings.seed)
            if train_source is None:
                network = kind.for_corpus(config, words, train_data)
            else:
                # With the dev trees' labels, so that early stopping need leave out no pair.
                network = kind.for_corpus(config, words, train_data + dev_data)
                sources = [Sentence(each.source or ()) for each in train_data]
                source_words = data.make_vocabulary(sources, self.settings)
                network.add_source(source_words, data.respellings(train_data, words))
        train_corpus = Corpus(network, train_data, is_dev=False)
        dev_corpus = Corpus(network, dev_data, is_dev=True)

        self.left_out = blanks + train_corpus.left_out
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
            left_out=self.left_out,
        )


def _split(
    kind: type[LanguageModel], settings: dict[str, Any]
) -> tuple[Settings, TrainingSettings]:
    own = {f.name: settings[f.name] for f in fields(kind.config_type) if f.name in settings}
    others = {name: value for name, value in settings.items() if name not in own}
    if strays := others.keys() - {field.name for field in fields(kind.settings_type)}:
        raise InputError(f"{option_name(min(strays))} is not a setting of the {kind.name} model")
    return kind.config_type(**own), kind.settings_type(**others)
