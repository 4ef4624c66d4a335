"""Training a model together with the proposal that its perplexity needs."""

import json
import math
import time
from typing import Any

from rnnglm.folder import ModelFolder, PathLike, load, reading
from rnnglm.progress import logger
from rnnglm.rnng.model import Rnng
from rnnglm.settings import FittingSettings
from rnnglm.training.run import TrainingResult, TrainingRun
from samplers.fitting import fit_guide
from treebanks import Input, InputError

_PROPOSAL_BUDGET_SHARE = 0.3


def train(model: str, train: Input, dev: Input, out: PathLike, **options: Any) -> TrainingResult:
    """Train the named model into the folder `out`, or resume its interrupted run there.

    `options` are those of `rnnglm train`, such as `epochs=10`, `size=128` or `overwrite=True`,
    with `read=ReadOptions(...)` for how the inputs are read. An RNNG also gets its proposal.
    """
    run = TrainingRun(model, train, dev, out, **options)
    if not run.trainer.model.uses_trees:
        run.fit()
        return run.close()
    run.fit(budget_share=1 - _PROPOSAL_BUDGET_SHARE)
    _fit(out, str(run.device), None, run.seconds_left, run.settings.seed)
    return run.close()


def fit_proposal(folder: PathLike, *, device: str = "auto", **settings: Any) -> None:
    """Fit an RNNG's guided proposal anew. `settings` are `updates`, `max_minutes` and `seed`."""
    chosen = FittingSettings(**settings)
    _fit(folder, device, chosen.updates, 60 * (chosen.max_minutes or math.inf), chosen.seed)


def _fit(folder: PathLike, device: str, updates: int | None, seconds: float, seed: int) -> None:
    started = time.monotonic()
    model = load(folder, device)
    if not isinstance(model, Rnng):
        raise InputError(
            f"only an RNNG needs a proposal, and this model is {model.name}", str(folder)
        )
    fit_guide(model, updates or _default_updates(folder), seconds=seconds, seed=seed).save(folder)
    logger.info(f"Fitted the proposal in {time.monotonic() - started:.0f} s")


def _default_updates(folder: PathLike) -> int:
    """In proportion to the RNNG's training, so that fitting takes about half as long."""
    with reading(ModelFolder(folder).log) as path:
        sentences = json.loads(path.read_bytes())[-1]["sentences"]
    return min(max(sentences // 7, 50), 60_000)
