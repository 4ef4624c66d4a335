"""Training proposals, on a treebank or on trees drawn from their RNNG."""
