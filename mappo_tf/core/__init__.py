"""What every other package builds on: errors, typed records from users' files, random streams and saved state."""
