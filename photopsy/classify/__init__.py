"""Features in, decision out: training, evaluation and model files."""
