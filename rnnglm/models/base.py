"""What the trainer, the model folder and the scorer need from a model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from rnnglm.models.layers import TiedWords, start_from_frequencies
from rnnglm.settings import ModelConfig, TrainingSettings
from rnnglm.vocabulary import Vocabulary
from treebanks import Sentence


class LanguageModel(nn.Module, ABC):
    name: ClassVar[str]
    config_type: ClassVar[type[ModelConfig]] = ModelConfig
    settings_type: ClassVar[type[TrainingSettings]] = TrainingSettings
    uses_trees: ClassVar[bool] = False
    """True if the model gives p(tree, sentence) and not p(sentence)."""

    words: TiedWords

    def __init__(self, config: ModelConfig, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.config = config
        self.vocabulary = vocabulary

    @classmethod
    def for_corpus(cls, config: Any, vocabulary: Vocabulary, corpus: Sequence[Any]) -> Self:
        """An untrained model, with whatever inventories it takes from its training data."""
        return cls(config, vocabulary)

    def inventories(self) -> dict[str, Any]:
        """The constructor's further arguments, which are saved with the model as JSON."""
        return {}

    def start_from(self, symbols: np.ndarray) -> None:
        """Initialise the output biases from all the symbols of the training data."""
        start_from_frequencies(self.words.bias, symbols[symbols < len(self.words.bias)])

    @abstractmethod
    def encode(self, sentence: Sentence) -> np.ndarray:
        """The example as symbols. Raises `InputError` if the model cannot generate it."""

    @abstractmethod
    def step_log_probs(self, batch: Sequence[np.ndarray]) -> Tensor:
        """The log probability of each symbol of each encoded example, end to end: [symbols]."""

    def forward(self, batch: Sequence[np.ndarray]) -> Tensor:
        """The log probability of each encoded example, in nats: [batch]."""
        examples = np.arange(len(batch)).repeat([len(example) for example in batch])
        return self.sum_by_example(self.step_log_probs(batch), examples, len(batch))

    @property
    def device(self) -> torch.device:
        return self.words.bias.device

    def tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(self.device)

    def sum_by_example(self, log_probs: Tensor, examples: np.ndarray, count: int) -> Tensor:
        """Add up [steps] into [count], in double precision, since sentences can be long."""
        totals = torch.zeros(count, dtype=torch.float64, device=self.device)
        return totals.index_add(0, self.tensor(examples), log_probs.double())
