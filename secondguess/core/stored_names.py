"""Names that stored runs depend on, although no import shows it. Changing one makes users pay again.

The steps inside call keys are such names too. Each is a literal where it is used: `scope.at("repair")`,
or `in_order(Thought, answer=...)`. The runs in `tests/stored` fail when any of these changes.
"""

STORED_FIELDS = {
    "Call": ("key", "model", "messages", "reply", "text", "finish_reason", "version", "input_tokens",
             "output_tokens", "first_tokens", "tools", "options", "answer_schema", "reason", "model_name",
             "endpoint", "settings", "author", "span"),
    "Episode": ("id", "environment", "seed", "address", "labels", "players", "turns", "state", "transcript",
                "scores", "debrief", "usage", "spans", "inputs", "interventions", "parent"),
    "Input": ("name", "author", "text", "player", "turn"),
    "Turn": ("state", "memories", "decisions"),
    "Decision": ("value", "invalid", "text", "author", "call", "notes"),
    "Span": ("trace_id", "span_id", "parent_id", "name", "path", "start", "end", "attributes", "links", "error"),
    "Score": ("name", "path", "value", "label", "explanation", "judge"),
    "Usage": ("calls", "input_tokens", "output_tokens", "cost"),
}  # fmt: skip
"""The fields that each stored record starts with, in this order. A new one goes last, and has a default."""

EPISODE_ID_FIELDS = STORED_FIELDS["Episode"][:13]
"""An episode's id hashes the fields of format 1, and none that was added later."""

MOVED_MODULES = {
    "secondguess.traces.records": "secondguess.core.records",
    "secondguess.core.planner": "secondguess.core.observation",
    "secondguess.evaluators.experiment": "secondguess.experiments.experiment",
    "secondguess.evaluators.backtrace.rubric": "secondguess.core.check",
}
"""A stored tool result names the module of each class in it. This says where such classes are now."""
