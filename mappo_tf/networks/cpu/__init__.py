"""The fast path of an update on a CPU. Tests compare it with the layers' own TensorFlow code."""
