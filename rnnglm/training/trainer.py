"""The training loop: weight averaging, early stopping, a time budget, and checkpoints."""

import copy
import math
import time
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import torch

from rnnglm.folder import ModelFolder, read_tensors, reading, write_json, write_tensors
from rnnglm.models.base import LanguageModel
from rnnglm.progress import Progress, logger
from rnnglm.scoring import log_probs
from rnnglm.settings import TrainingSettings, option_name
from rnnglm.training.corpus import Corpus
from rnnglm.training.optimizer import Optimizer, shuffled_batches
from treebanks import InputError

# The average of the weights reaches back over about this share of the updates so far.
_AVERAGED_SHARE = 1 / 8
_CHECKPOINT_SECONDS = 300


@dataclass
class TrainingState:
    """With the weights and the optimizer, all that a resumed run needs."""

    step: int = 0
    sentences: int = 0
    seconds: float = 0.0
    update_seconds: float = 0.0
    epoch_log_prob: float = 0.0
    epoch_words: int = 0
    finished: bool = False
    log: list[dict[str, float]] = field(default_factory=list)

    @property
    def best(self) -> dict[str, float]:
        return min(self.log, key=lambda entry: entry["dev_perplexity"])


class Trainer:
    """Each update's batch and dropout follow from the seed and the step alone, so a resumed
    run of fixed epochs ends with the same weights as an unbroken one."""

    def __init__(
        self,
        model: LanguageModel,
        train: Corpus,
        dev: Corpus,
        settings: TrainingSettings,
        folder: ModelFolder,
        recipe: dict[str, Any],
    ) -> None:
        self.model, self.train, self.dev = model.train(), train, dev
        self.settings, self.folder, self.recipe = settings, folder, recipe
        self.average = copy.deepcopy(model).eval()
        self.steps_per_epoch = math.ceil(len(train.examples) / settings.batch_size)
        self.optimizer = Optimizer(
            model, settings.learning_rate, settings.weight_decay_for(self.steps_per_epoch)
        )
        self.state = TrainingState()
        self._stale_files = folder.files()

    def resume(self) -> None:
        with reading(self.folder.checkpoint) as path:
            tensors, notes = read_tensors(path)
            saved_recipe = dict(notes["recipe"])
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
                self._evaluate()
                self._save_checkpoint()

    def _elapsed(self) -> float:
        return time.monotonic() - self._origin

    def _done(self) -> float:
        by_steps = self.state.step / (self.steps_per_epoch * self.settings.epochs)
        return min(1.0, max(by_steps, self._elapsed() / self._budget))

    def _run_epoch(self, progress: Progress) -> None:
        epoch, position = divmod(self.state.step, self.steps_per_epoch)
        rng = np.random.default_rng([self.settings.seed, epoch])
        batches = shuffled_batches(self.train.words, self.settings.batch_size, rng)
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
        log_prob = self.model([self.train.examples[index] for index in batch]).sum()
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

    def _evaluate(self) -> None:
        state = self.state
        dev_log_prob = log_probs(self.average, self.dev.examples).sum()
        entry = {
            "epoch": state.step / self.steps_per_epoch,
            "sentences": state.sentences,
            "seconds": self._elapsed(),
            "train_perplexity": float(np.exp(-state.epoch_log_prob / state.epoch_words)),
            "dev_perplexity": float(np.exp(-dev_log_prob / self.dev.words.sum())),
        }
        state.log.append(entry)
        state.epoch_log_prob, state.epoch_words = 0.0, 0
        self._clear_stale_files()
        if entry is state.best:
            self.folder.save(self.average, self.recipe)
        write_json(self.folder.log, state.log)
        epochs_since_best = entry["epoch"] - state.best["epoch"]
        state.finished = self._done() == 1 or epochs_since_best >= self.settings.patience
        logger.info(
            f"Epoch {entry['epoch']:.3g}: perplexity{' with gold trees' * self.model.uses_trees} "
            f"{entry['train_perplexity']:.2f} on train, {entry['dev_perplexity']:.2f} on dev"
            f"{' (best)' * (entry is state.best)}"
        )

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

    def _clear_stale_files(self) -> None:
        """A model being overwritten stays until there is something to put in its place."""
        for path in self._stale_files:
            path.unlink()
        self._stale_files = []
