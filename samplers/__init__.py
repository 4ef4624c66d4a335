"""Proposal distributions over trees, the estimators, and the jobs that need them."""

from samplers.annotation import annotate
from samplers.bounds import bound
from samplers.curves import Convergence, convergence
from samplers.demonstration import demo
from samplers.estimator import estimate
from samplers.evaluation import compare, export_samples, perplexity
from samplers.parsing import Parse, parse
from samplers.proposal import Draws, Proposal
from samplers.proposals.guided import GuidedProposal
from samplers.proposals.registry import load_proposal
from samplers.rescoring import rescore
from samplers.training import fit_proposal, train

__all__ = [
    "Convergence",
    "Draws",
    "GuidedProposal",
    "Parse",
    "Proposal",
    "annotate",
    "bound",
    "compare",
    "convergence",
    "demo",
    "estimate",
    "export_samples",
    "fit_proposal",
    "load_proposal",
    "parse",
    "perplexity",
    "rescore",
    "train",
]
