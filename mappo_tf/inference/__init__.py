"""Using a trained team without training: `load_policy` and export."""
