"""Typed settings, the presets, and how flags, files and presets combine."""
