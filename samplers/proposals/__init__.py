"""Distributions over the trees of a sentence. Each follows `samplers.Proposal`."""
