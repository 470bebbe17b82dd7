"""What the commands that read a stored run share."""

from pathlib import Path
from typing import Annotated

from typer import Argument

RunFolder = Annotated[
    Path, Argument(metavar="RUN", help="A run's folder, or FOLDER@NAME for one of its results.")
]
