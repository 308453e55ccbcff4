"""How closely the simulator follows the real game. See docs/fidelity.md."""
