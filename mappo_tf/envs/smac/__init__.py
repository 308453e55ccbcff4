"""What the simulator and StarCraft II share.

`options` holds SMAC's settings, and `v2` SMACv2's scenarios. `encoding` turns units into observations, states and
action masks, with the compiled loops in `features`. Both back ends describe their units as `battle.records` does.
"""
