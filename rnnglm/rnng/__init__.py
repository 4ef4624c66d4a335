"""The recurrent neural network grammar and its level-scheduled engine."""
