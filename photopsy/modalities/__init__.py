"""One short file a modality, tying together its instrument, simulator, analysis and classifiers."""
