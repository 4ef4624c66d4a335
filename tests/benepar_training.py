"""Trains small parsers with the real benepar package, which ships no training script."""

import random
from dataclasses import dataclass

import nltk
import torch
from benepar import char_lstm, decode_chart, nkutil, parse_chart

SETTINGS = {
    "use_chars_lstm": True,
    "use_pretrained": False,
    "pretrained_model": "",
    "use_encoder": True,
    "predict_tags": False,
    "force_root_constituent": True,
    "d_model": 32,
    "d_char_emb": 16,
    "d_kv": 8,
    "d_ff": 32,
    "d_label_hidden": 32,
    "num_layers": 1,
    "num_heads": 2,
    "encoder_max_len": 128,
    "char_lstm_input_dropout": 0.0,
    "morpho_emb_dropout": 0.0,
    "relu_dropout": 0.0,
    "residual_dropout": 0.0,
    "attention_dropout": 0.0,
}


@dataclass
class Example:
    words: list
    space_after: list
    tree: nltk.Tree


def example(tree):
    """benepar wants a tag above each word, and TOP above the root."""
    parsed = nltk.Tree.fromstring(str(tree), read_leaf=lambda word: nltk.Tree("XX", [word]))
    top = nltk.Tree("TOP", parsed if parsed.label() == "ROOT" else [parsed])
    return Example(list(tree.words), [True] * len(tree.words), top)


def train_benepar(trees, path, updates, rate=0.01, **settings):
    torch.manual_seed(0)
    examples, rng = sorted(map(example, trees), key=lambda each: len(each.words)), random.Random(0)
    parser = parse_chart.ChartParser(
        tag_vocab={"XX": 0},
        label_vocab=decode_chart.ChartDecoder.build_vocab([each.tree for each in examples]),
        char_vocab=char_lstm.RetokenizerForCharLSTM.build_vocab([each.words for each in examples]),
        hparams=nkutil.HParams(**{**SETTINGS, **settings}),
    )
    optimizer = torch.optim.Adam(parser.parameters())
    for step in range(updates):
        optimizer.param_groups[0]["lr"] = rate * min((step + 1) / 10, 1 - step / updates)
        start = rng.randrange(max(1, len(examples) - 15))
        optimizer.zero_grad()
        for _, batch in parser.encode_and_collate_subbatches(examples[start : start + 16], 2000):
            parser.compute_loss(batch).backward()
        optimizer.step()
    torch.save({"config": parser.config, "state_dict": parser.state_dict()}, path)
    return str(path)
