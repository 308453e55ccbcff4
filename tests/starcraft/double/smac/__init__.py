"""A double of the package `smac`, which cannot be installed from PyPI."""
