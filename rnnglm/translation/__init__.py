"""Sources for any neural model, the searches that translate, and the scores of translations."""
