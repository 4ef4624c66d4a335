import pytest
import torch

from rnnglm import Vocabulary, score
from rnnglm.models.lstm import LstmModel
from rnnglm.settings import ModelConfig
from treebanks import Sentence

SENTENCES = [Sentence(tuple(words)) for words in ("abcab", "c", "bbz", "abcabca")]


@pytest.fixture
def model():
    torch.manual_seed(0)
    return LstmModel(ModelConfig(size=5, layers=2), Vocabulary("abc")).double().eval()


def word_by_word(model, words):
    """Sees only the words before each one, and ends with the boundary."""
    tokens = [model.boundary, *model.vocabulary.encode(words), model.boundary]
    total = 0
    for position in range(1, len(tokens)):
        states = model.words.embed(torch.tensor(tokens[:position]))
        for layer in model.layers:
            states, _ = layer(states)
        logits = model.words.weight @ states[-1] + model.words.bias
        total = total + logits.log_softmax(0)[tokens[position]]
    return total


def test_a_padded_batch_equals_word_by_word_scoring(model):
    fast = model([model.encode(sentence) for sentence in SENTENCES])
    slow = torch.stack([word_by_word(model, sentence.words) for sentence in SENTENCES])
    torch.testing.assert_close(fast, slow)
    torch.testing.assert_close(
        *(torch.autograd.grad(x.sum(), [*model.parameters()]) for x in (fast, slow))
    )


def test_the_end_marker_is_paid_for_but_not_counted(model):
    for parameter in model.parameters():
        parameter.data.zero_()
    result = score(model, SENTENCES)
    assert result.words == 16
    # Five equally likely outcomes: a, b, c, <unk> and the end.
    assert result.perplexity == pytest.approx(5 ** ((16 + 4) / 16))


def test_weight_dropout_still_trains_the_recurrent_weights(model):
    model.train()([model.encode(sentence) for sentence in SENTENCES]).sum().backward()
    share_reached = (model.layers[0].weight_hh_l0.grad != 0).double().mean()
    assert share_reached == pytest.approx(1 - model.config.weight_dropout, abs=0.15)
