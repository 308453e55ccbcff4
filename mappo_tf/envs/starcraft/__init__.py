"""StarCraft II itself, through the packages `smac` or `smacv2`, and `pysc2`.

`options`, `maps` and `install` run anywhere. `game` and `units` run in a worker process, one for each game, and
`vec_env` is the trainer's handle on those processes.
"""
