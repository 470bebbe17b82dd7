"""Tasks from a user's file."""

import os
from collections.abc import Mapping

from pydantic import ValidationError

from secondguess.core.errors import InputError, explain
from secondguess.environments.task import Task
from secondguess.formats.choices import AnswerIs
from secondguess.formats.records import located
from secondguess.formats.tasks import TaskRecord, read_tasks


def load_tasks(
    path: str | os.PathLike[str],
    *,
    columns: Mapping[str, str] | None = None,
    answer_is: AnswerIs | None = None,
) -> list[Task]:
    """The tasks of a file, in its order. A task without an id takes its position, counted from 1.

    `columns` gives the file's own name for a field, as in `{"question": "stem"}`. `answer_is` says whether a
    whole number that answers choices is an option's "text", or its place from 0 ("index0") or 1 ("index1").
    Raises `InputError` with the file, the line and the cause for anything wrong or ambiguous.
    """
    source = os.fspath(path)
    tasks = []
    for record in read_tasks(source, columns=columns, answer_is=answer_is):
        with located(source, record.place):
            tasks.append(task_of(record))
    return tasks


def task_of(record: TaskRecord) -> Task:
    try:
        return Task(**{field: getattr(record, field) for field in Task.model_fields})
    except ValidationError as error:
        raise InputError(explain(error)) from None
