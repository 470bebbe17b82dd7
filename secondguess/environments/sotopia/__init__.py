"""SOTOPIA: two characters, a scenario and a private goal each."""
