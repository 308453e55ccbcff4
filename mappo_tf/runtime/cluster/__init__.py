"""Collecting, evaluating and learning on Ray. Only a run with `workers` imports this, and nothing else imports Ray."""
