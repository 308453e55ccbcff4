"""Watching a battle without a display: a recording of it, drawn as an animation or as a page with controls."""
