"""The values and protocols that every other folder shares."""
