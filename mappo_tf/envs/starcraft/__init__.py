"""StarCraft II itself, through the packages `smac` or `smacv2`, and `pysc2`.

`options`, `scenarios` and `install` run anywhere. `game` and `units` run in a worker process, one for each game.
"""
