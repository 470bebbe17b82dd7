def length(episode):
    """The characters of the first seat's first reply."""
    return {"length": len(episode.decisions("Player 1")[0].text)}
