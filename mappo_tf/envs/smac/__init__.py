"""What the simulator and StarCraft II share."""
