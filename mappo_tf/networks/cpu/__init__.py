"""The fast path of an update on a CPU. The layers' own TensorFlow code is the reference that tests hold it to."""
