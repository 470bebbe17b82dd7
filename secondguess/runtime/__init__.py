"""What an agent needs to make a recorded call: the run, its gateway, and a scope in it."""
