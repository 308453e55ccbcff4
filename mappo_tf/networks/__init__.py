"""Networks as plain functions of named variables. Tensors are `[T, B, N, ...]`: time, environments, agents."""
