"""The built-in simulator of SMAC's battles.

Data: `catalogue` (unit types), `scenario`, `ranges` and `maps`, `terrain`, and the `records` for compiled code.
The start of a battle: `spawning`, `drawing` for SMACv2's random teams, `range_draws` for a range's, and `placing`.
Rules: `movement`, `collisions`, `combat`, `targeting` and `orders`, run by `engine`.
Their tools: `geometry`, `neighbours`, `compiled` and `threads`.
SMAC's reward and its scripted baseline: `scoring` and `heuristic`. Its options and observations are in `envs.smac`.
Other enemies than the built-in AI: `opponents`, with its `scripts`, and `mirror` for a second team of agents.
Front ends: `vec_env` and its `factory`, `smac_env`, and for PettingZoo `zoo_env`, `zoo_two_teams` and `zoo_agents`.
"""

RULES_VERSION = 2
"""Raised whenever a change to the rules or their data can alter the course of a battle. Stored with every result."""
