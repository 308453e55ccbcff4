"""REINFORCE, central-V and COMA: one policy gradient on fresh episodes, with three kinds of advantage."""
