"""The training loop: weight averaging, early stopping, a time budget, and checkpoints."""

import copy
import math
import time
from dataclasses import asdict
from typing import Any

import numpy as np
import torch

from rnnglm.folder import (
    SETTINGS_BEFORE_FORMAT_3,
    ModelFolder,
    read_tensors,
    reading,
    write_tensors,
)
from rnnglm.models.base import NeuralModel, pick
from rnnglm.progress import Progress, logger
from rnnglm.settings import TrainingSettings, option_name
from rnnglm.training.corpus import Corpus
from rnnglm.training.optimizer import Optimizer, shuffled_batches
from rnnglm.training.recorder import Recorder, TrainingState
from treebanks import InputError

# The average of the weights reaches back over about this share of the updates so far.
_AVERAGED_SHARE = 1 / 8
_CHECKPOINT_SECONDS = 300
# Pairs are padded on both sides, so their batches are sorted more closely.
_BATCHES_PER_POOL, _PAIR_BATCHES_PER_POOL = 4, 30


class Trainer(Recorder):
    """Each update's batch and dropout follow from the seed and the step alone, so a resumed
    run of fixed epochs ends with the same weights as an unbroken one."""

    def __init__(
        self,
        model: NeuralModel,
        train: Corpus,
        dev: Corpus,
        settings: TrainingSettings,
        folder: ModelFolder,
        recipe: dict[str, Any],
    ) -> None:
        super().__init__(model.train(), train, dev, folder, recipe)
        self.settings = settings
        self.average = copy.deepcopy(model).eval()
        self.steps_per_epoch = math.ceil(len(train.examples) / settings.batch_size)
        self.optimizer = Optimizer(
            model, settings.learning_rate, settings.weight_decay_for(self.steps_per_epoch)
        )

    def resume(self) -> None:
        with reading(self.folder.checkpoint) as path:
            tensors, notes = read_tensors(path)
            saved_recipe = SETTINGS_BEFORE_FORMAT_3 | notes["recipe"]
        # Outside `reading`, which would blame the checkpoint file for this refusal.
        self._check_same_run(saved_recipe)
        with reading(self.folder.checkpoint):
            parts: dict[str, dict[str, torch.Tensor]] = {}
            for key, tensor in tensors.items():
                part, name = key.split("/")
                parts.setdefault(part, {})[name] = tensor
            self.model.load_state_dict(parts["model"])
            self.average.load_state_dict(parts["average"])
            self.optimizer.restore(parts["optimizer"])
            self.state = TrainingState(**notes["state"])
        self._stale_files = []
        logger.info(f"Resuming after {self.state.step / self.steps_per_epoch:.1f} epochs")

    def _check_same_run(self, saved: dict[str, Any]) -> None:
        recipe = self.recipe
        changed = [key for key in recipe if key != "max_minutes" and recipe[key] != saved.get(key)]
        if changed:
            raise InputError(
                f"holds an unfinished run with another {', '.join(map(option_name, changed))}. "
                "Repeat its command to resume it, or pass --overwrite to start again",
                str(self.folder.path),
            )

    def run(self, started: float, budget_seconds: float) -> None:
        """Train until the epochs, the patience or the time since `started` run out."""
        self._origin = started - self.state.seconds
        self._budget = budget_seconds
        self._saved_at = time.monotonic()
        with Progress(f"Training {self.model.name}", self._done()) as progress:
            while not self.state.finished:
                self._run_epoch(progress)
                self._end_epoch()
                self._save_checkpoint()

    def _elapsed(self) -> float:
        return time.monotonic() - self._origin

    def _done(self) -> float:
        by_steps = self.state.step / (self.steps_per_epoch * self.settings.epochs)
        return min(1.0, max(by_steps, self._elapsed() / self._budget))

    def _run_epoch(self, progress: Progress) -> None:
        epoch, position = divmod(self.state.step, self.steps_per_epoch)
        pool = _PAIR_BATCHES_PER_POOL if self.train.sources else _BATCHES_PER_POOL
        rng = np.random.default_rng([self.settings.seed, epoch])
        batches = shuffled_batches(self.train.lengths, self.settings.batch_size, rng, pool)
        seeds = rng.integers(2**32, size=len(batches)).tolist()
        for batch, seed in zip(batches[position:], seeds[position:], strict=True):
            # Before the update, so that an epoch's end is never saved without its evaluation.
            if time.monotonic() - self._saved_at > _CHECKPOINT_SECONDS:
                self._save_checkpoint()
            torch.manual_seed(seed)
            self._update(batch)
            progress.show(self._done())
            if self._done() == 1:
                return

    def _update(self, batch: np.ndarray) -> None:
        state, started = self.state, time.monotonic()
        examples = [self.train.examples[index] for index in batch]
        log_prob = self.model(examples, pick(self.train.sources, batch)).sum()
        # A fixed divisor gives each word the same weight in long and short batches.
        loss = -log_prob / (self.settings.batch_size * self.train.mean_words)
        self.optimizer.update(loss, state.step + 1, self._done())
        state.step += 1
        share = min(1, 1 / (_AVERAGED_SHARE * state.step))
        with torch.no_grad():
            for mean, now in zip(self.average.parameters(), self.model.parameters(), strict=True):
                mean.lerp_(now, share)
        state.sentences += len(batch)
        state.epoch_log_prob += log_prob.item()
        state.epoch_words += int(self.train.words[batch].sum())
        state.update_seconds += time.monotonic() - started

    def _end_epoch(self) -> None:
        state = self.state
        train_perplexity = float(np.exp(-state.epoch_log_prob / state.epoch_words))
        state.epoch_log_prob, state.epoch_words = 0.0, 0
        epoch = state.step / self.steps_per_epoch
        self._record(self.average, epoch, self._elapsed(), train_perplexity)
        state.finished = self._done() == 1 or epoch - state.best["epoch"] >= self.settings.patience

    def _save_checkpoint(self) -> None:
        self._clear_stale_files()
        self.state.seconds = self._elapsed()
        parts = {
            "model": self.model.state_dict(),
            "average": self.average.state_dict(),
            "optimizer": self.optimizer.tensors(),
        }
        tensors = {f"{part}/{name}": value for part in parts for name, value in parts[part].items()}
        notes = {"recipe": self.recipe, "state": asdict(self.state)}
        write_tensors(self.folder.checkpoint, tensors, notes)
        self._saved_at = time.monotonic()
