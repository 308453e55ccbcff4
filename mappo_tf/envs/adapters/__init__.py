"""A user's own environment, whichever library's interface it has. None of those libraries is imported."""
