"""`why` on the default model, over the short cases of why_cases.py. Give the names of cases to run only those.

The calls are kept in runs/why-real-model. Remove that folder to time them again.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

from why_cases import CASES

from secondguess import Model, Run, why
from secondguess.models.model import default_model

model = Model(default_model(), max_tokens=6)
print(
    f"{model}\n\n| Case | Pieces | Status | Blamed | Right | Calls | Minutes |\n|---|---|---|---|---|---|---|"
)
for name in sys.argv[1:] or CASES:
    case, start = CASES[name], time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        body = Path(folder, "request.json")
        body.write_text(json.dumps({"messages": case.messages}))
        result = why(body, outcome=case.outcome, model=model, run=Run(f"runs/why-real-model/{name}"))
    blamed = [cause.text for cause in result.causes]
    right = "yes" if blamed == ([case.planted] if case.planted else []) else "no"
    minutes = f"{(time.monotonic() - start) / 60:.1f}"
    calls = result.calls.made + result.calls.reused
    cells = [name, result.pieces, result.status, " ".join(blamed), right, calls, minutes]
    print("|", " | ".join(map(str, cells)), "|", flush=True)
    print(result.finding(), file=sys.stderr, flush=True)
