"""Proposal distributions over trees, the estimator, and the jobs that need them."""

from samplers.demonstration import demo
from samplers.estimator import estimate
from samplers.evaluation import compare, perplexity
from samplers.guided import GuidedProposal
from samplers.proposal import Draws, Proposal
from samplers.training import fit_proposal, train

__all__ = [
    "Draws",
    "GuidedProposal",
    "Proposal",
    "compare",
    "demo",
    "estimate",
    "fit_proposal",
    "perplexity",
    "train",
]
