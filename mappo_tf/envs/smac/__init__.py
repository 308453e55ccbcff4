"""What the simulator and StarCraft II share.

`options` holds SMAC's settings, `v2` SMACv2's scenarios, and `v2_config` reads those from SMACv2's own files.
`encoding` turns units into observations, states and action masks, with the compiled loops in `features`, and `spotting`
decides which enemies stay hidden. `columns` names the features for the general network. Both back ends describe their
units as `battle.records` does.
"""
