"""Language models: their description, the door that calls pass, and answer parsing."""
