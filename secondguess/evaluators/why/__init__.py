"""`why`: the sentences that caused a recorded decision."""
