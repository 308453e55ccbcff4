"""The general network's benchmarks, and the making of `pretrained:general`."""
