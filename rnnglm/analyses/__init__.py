"""What a model says word by word, and tests of what it knows."""
