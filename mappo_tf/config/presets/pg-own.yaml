# For an environment of which nothing is known: inputs of any scale, and perhaps a need for memory.
all:
  inputs: {normalise: true}
