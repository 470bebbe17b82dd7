import importlib.util

import pytest

from secondguess.core import records
from secondguess.core.stored_names import MOVED_MODULES, STORED_FIELDS
from secondguess.integrations.app import outcomes


@pytest.mark.parametrize("record", STORED_FIELDS)
def test_a_stored_record_keeps_its_fields_and_new_ones_have_defaults(record):
    fields, known = getattr(records, record).model_fields, STORED_FIELDS[record]
    assert tuple(fields)[: len(known)] == known
    assert not any(field.is_required() for name, field in fields.items() if name not in known)


@pytest.mark.parametrize(("old", "new"), MOVED_MODULES.items())
def test_a_moved_module_is_where_the_mapping_says(old, new):
    assert old != new and importlib.util.find_spec(new)


def test_a_tool_result_that_names_a_class_by_its_released_path_comes_back_as_that_class():
    fields = {"dict": [[{"plain": "name"}, {"plain": "kind"}], [{"plain": "path"}, {"plain": "0"}]]}
    stored = {"returned": [{"class": ["secondguess.traces.records", "Score"], "fields": fields}]}
    assert outcomes.replay({"additional_kwargs": stored}, None, []) == records.Score(name="kind", path="0")
