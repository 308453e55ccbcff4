"""Where experience waits between collection and learning."""
