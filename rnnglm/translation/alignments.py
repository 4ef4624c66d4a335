"""Where a translation model looks as it writes each token, and pictures of that."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from rnnglm.charts import drawing
from rnnglm.folder import write_atomically
from rnnglm.models.base import LanguageModel
from rnnglm.translation.source import Hop
from treebanks import Sentence
from treebanks.drawing import printable

MAX_PICTURES = 20
_CELL_INCHES, _MARGIN_INCHES, _MAX_INCHES = 0.25, 1.8, 20


@torch.inference_mode()
def attention_weights(model: LanguageModel, sentence: Sentence) -> np.ndarray:
    """Of the last hop, as a mean over heads: [target tokens, source tokens and their end]."""
    assert model.source
    seen = []

    def record(hop: Hop, inputs: tuple) -> None:
        states, memory = inputs
        seen.append(memory.weights(hop.number, hop.queries(states)))

    symbols = model.encode(sentence)
    with model.source.hops[-1].register_forward_pre_hook(record):
        model.step_log_probs([symbols], model.encode_sources([sentence]))
    return seen[0].cpu().numpy()[symbols < len(model.vocabulary)]


def draw_attention(model: LanguageModel, sentences: Sequence[Sentence], path: Path) -> None:
    """The first `MAX_PICTURES`, one below another."""
    assert model.source
    shown = sentences[:MAX_PICTURES]
    weights = [attention_weights(model, sentence) for sentence in shown]
    inches = (np.array([x.shape for x in weights]) * _CELL_INCHES + _MARGIN_INCHES).clip(
        max=_MAX_INCHES
    )
    with drawing(image := io.BytesIO(), "svg", inches[:, 1].max(), inches[:, 0].sum()) as figure:
        panels = figure.subplots(len(shown), squeeze=False, height_ratios=inches[:, 0])[:, 0]
        for axes, sentence, own in zip(panels, shown, weights, strict=True):
            source, target = (
                [printable(vocabulary.tokens[token]) for token in vocabulary.encode(words)]
                for vocabulary, words in [
                    (model.source.vocabulary, sentence.source or ()),
                    (model.vocabulary, sentence.words),
                ]
            )
            axes.imshow(own, cmap="Blues", vmin=0, vmax=1, interpolation="none")
            axes.set_xticks(range(len(source) + 1), [*source, "</s>"], rotation=90)
            axes.set_yticks(range(len(target)), target)
            axes.set_anchor("W")
            axes.grid(False)
    write_atomically(path, image.getvalue())
