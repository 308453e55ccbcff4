"""Using a trained team without training: `load_policy`, evaluation and export."""
