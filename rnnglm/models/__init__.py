"""Language models and the parts that they share."""
