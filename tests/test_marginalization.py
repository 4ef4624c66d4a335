"""The proposal and the estimator against every tree of short sentences, and against a PCFG."""

import random
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from reference import all_trees, random_rnng
from scipy.special import comb, logsumexp
from scipy.stats import chisquare

import rnnglm
import samplers
from rnnglm.scoring import log_probs
from samplers import GuidedProposal, estimate, guided
from samplers.fitting import fit_guide
from samplers.guide import Guide
from treebanks import Sentence, read_trees
from treebanks.grammar import HARBOUR, Grammar

# Words, labels, the cap on open constituents and on unary chains, and the conditioning.
CASES = [
    ("a", "XY", 3, 2, "stack"),
    ("ab", "XY", 3, 3, "full"),
    ("abc", "XY", 2, 2, "full"),
    ("abca", "X", 4, 1, "stack"),
    ("abc", "X", 5, 2, "stack"),
]


class Enumerated:
    def __init__(self, words, labels, max_open, max_unary, conditioning):
        self.model = random_rnng(
            labels=labels, max_open=max_open, max_unary=max_unary, conditioning=conditioning
        )
        self.guide = Guide(6, self.model.transitions.move_count, hidden=8)
        torch.nn.init.normal_(self.guide.correction.weight, std=0.1)
        self.sentence = Sentence(tuple(words))
        self.trees = all_trees(words, labels, max_open, max_unary)
        self.log_p = log_probs(self.model, [self.model.encode(tree) for tree in self.trees])

    def proposal(self, kind=GuidedProposal):
        return kind(self.model, self.guide)


@pytest.fixture(scope="module", params=CASES, ids=str)
def case(request):
    return Enumerated(*request.param)


def check_q_sums_to_one(proposal, case):
    log_q = proposal.log_q(case.trees)
    assert np.isfinite(log_q).all()
    assert logsumexp(log_q) == pytest.approx(0, abs=1e-9)


def check_frequencies_match_q(proposal, case, samples=100_000):
    counts = Counter()
    for draws in proposal.sample([case.sentence], samples, np.random.default_rng(0)):
        counts.update(dict(zip(draws.trees(), draws.counts, strict=True)))
    observed = np.array([counts[tree] for tree in case.trees])
    assert observed.sum() == samples
    expected = samples * np.exp(proposal.log_q(case.trees))
    # Rare trees are pooled with the most frequent, as the chi-square test needs.
    bins = np.where(expected < 5, expected.argmax(), np.arange(len(expected)))
    observed, expected = (np.bincount(bins, x)[np.unique(bins)] for x in (observed, expected))
    assert chisquare(observed, expected, sum_check=False).pvalue > 1e-3


def check_estimate_converges(proposal, case, samples=400_000):
    exact = logsumexp(case.log_p)
    relative_variance = (
        np.exp(2 * (case.log_p - exact) - case.proposal().log_q(case.trees)).sum() - 1
    )
    tolerance = 4 * np.sqrt(relative_variance / samples)
    assert tolerance < 0.05
    [found], _ = estimate(proposal, [case.sentence], samples, np.random.default_rng(0))
    assert found == pytest.approx(exact, abs=tolerance)


CHECKS = [check_q_sums_to_one, check_frequencies_match_q, check_estimate_converges]


@pytest.mark.parametrize("check", CHECKS)
def test_the_guided_proposal_passes(check, case):
    check(case.proposal(), case)


class ForgetsDuplicates(GuidedProposal):
    def sample(self, *arguments):
        return (replace(d, counts=np.ones_like(d.counts)) for d in super().sample(*arguments))


class FlattensWithoutRenormalising(GuidedProposal):
    def log_q(self, trees):
        return 0.8 * super().log_q(trees)

    def sample(self, *arguments):
        return (replace(d, log_q=0.8 * d.log_q) for d in super().sample(*arguments))


@pytest.mark.parametrize(
    ("kind", "check"),
    [(FlattensWithoutRenormalising, check) for check in CHECKS]
    + [(ForgetsDuplicates, check) for check in CHECKS[1:]],
)
def test_a_faulty_proposal_fails(kind, check):
    case = Enumerated(*CASES[1])
    with pytest.raises(AssertionError):
        check(case.proposal(kind), case)


@pytest.mark.parametrize("check", CHECKS[1:])
def test_a_sampler_that_leans_towards_words_fails(check, monkeypatch):
    """Its trees are well formed and its log q is right; only the frequencies are off."""
    honest = guided.split_counts
    monkeypatch.setattr(
        guided, "split_counts", lambda n, q, rng: honest(n, q * [1.3, 1, 1, 1], rng)
    )
    case = Enumerated(*CASES[1])
    with pytest.raises(AssertionError):
        check(case.proposal(), case)


def test_sampling_yields_the_same_log_p_and_log_q_as_scoring():
    case = Enumerated(*CASES[1])
    proposal, sentences = case.proposal(), [Sentence(tuple(w)) for w in ("abcabc", "b", "cab", "b")]
    drawn = list(proposal.sample(sentences, 30, np.random.default_rng(0)))
    assert sorted(draws.sentence for draws in drawn) == [0, 1, 2, 3]
    for draws in drawn:
        trees = draws.trees()
        assert {tree.words for tree in trees} == {sentences[draws.sentence].words}
        np.testing.assert_allclose(draws.log_q, proposal.log_q(trees))
        np.testing.assert_allclose(draws.log_p, rnnglm.score(case.model, trees).log_probs)


def test_the_stated_error_is_the_spread_of_the_estimates():
    case = Enumerated(*CASES[0])
    found, sampling = estimate(
        case.proposal(), [case.sentence] * 1000, 300, np.random.default_rng(0)
    )
    assert np.sqrt(sampling.variances.mean()) == pytest.approx(found.std(), rel=0.1)
    ideal = (
        1
        / np.exp(2 * (case.log_p - logsumexp(case.log_p)) - case.proposal().log_q(case.trees)).sum()
    )
    assert sampling.effective_sizes.mean() == pytest.approx(300 * ideal, rel=0.05)


def test_fitting_brings_the_proposal_close_to_the_posterior(trained, treebank):
    """The divergence of q from the posterior is log p(sentence) less the mean log weight."""
    model = rnnglm.load(trained["rnng"])
    sentences = [tree for tree in read_trees(treebank["test"]) if len(tree.words) <= 6]
    rng = np.random.default_rng(0)
    fitted = fit_guide(model, 300)
    log_marginals, _ = estimate(fitted, sentences, 2000, rng)

    def divergence(proposal):
        drawn = proposal.sample(sentences, 200, rng)
        return log_marginals.sum() - sum(d.counts @ (d.log_p - d.log_q) / 200 for d in drawn)

    assert 0 < divergence(fitted) < divergence(fit_guide(model, 1)) / 2


def test_the_inside_algorithm_counts_binary_trees():
    grammar = Grammar("S", {"S": {"S S": 0.4, "a": 0.6}})
    for n in range(1, 9):
        catalan = comb(2 * (n - 1), n - 1) / n
        assert grammar.log_marginal("a" * n) == pytest.approx(
            np.log(catalan * 0.4 ** (n - 1) * 0.6**n)
        )


def test_the_inside_algorithm_equals_enumeration():
    grammar = Grammar(
        "X", {"X": {"Y": 1, "a X Y": 2, "Y Y": 1, "b": 1}, "Y": {"a": 2, "a b": 1, "b a": 1}}
    )
    joints = [grammar.log_joint(tree) for tree in all_trees("aba", "XY", 3, 2)]
    assert np.isfinite(joints).sum() == 3
    assert grammar.log_marginal("aba") == pytest.approx(logsumexp(joints))


def test_the_estimator_recovers_the_probabilities_of_a_pcfg(tmp_path):
    """The trees come from an RNNG's proposal, and the grammar scores them."""
    rng = random.Random(0)
    trees = [HARBOUR.sample(rng) for _ in range(1500)]
    settings = {"size": 32, "layers": 1, "epochs": 6, "dropout": 0, "conditioning": "stack"}
    samplers.train("rnng", trees[100:], trees[50:100], tmp_path, word_dropout=0, **settings)
    proposal = GuidedProposal.load(tmp_path, rnnglm.load(tmp_path))
    held_out = [tree for tree in trees[:50] if len(tree.words) <= 12]

    def log_joint(drawn):
        return np.array([HARBOUR.log_joint(tree) for tree in drawn])

    found, sampling = estimate(proposal, held_out, 3000, np.random.default_rng(0), log_joint)
    exact = np.array([HARBOUR.log_marginal(tree.words) for tree in held_out])
    assert (exact - log_joint(held_out)).sum() > 5, "the sentences must be ambiguous"
    assert (abs(found - exact) < 4 * np.sqrt(sampling.variances)).all()
    assert abs(found - exact).mean() < 0.03
