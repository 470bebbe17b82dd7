"""The one turn loop, a command's work in a run, and its progress."""
