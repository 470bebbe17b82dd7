import pytest

from secondguess.core.errors import InputError
from secondguess.environments import Sotopia, load_sotopia
from secondguess.environments.catalogue import make_environment

OWN = """\
scenario: One umbrella is left.
relationship: friend
characters:
  - name: Ada van Reed
    age: 30
    moral_values: [care]
    goal: Take it.
  - name: Bo
    secret: no
    goal: Keep it.
"""


def ids(game):
    return [pairing.id for pairing in game.pairings()]


def test_both_spellings_of_ids_and_nulls_are_read(export):
    library = load_sotopia(export())
    ada, bo = library.characters.values()
    assert (ada.id, ada.age, ada.secret, bo.id, bo.age) == ("ada", 30, "", "bo", None)
    assert (library.scenarios["e3"].relationship, library.scenarios["e3"].scenario) == (3, "R&D.")


def test_a_story_belongs_to_its_pair_in_either_order_and_to_its_relationship(export):
    library = load_sotopia(export())
    listed, unlisted = library.pairing("e3", ["ada", "bo"]), library.pairing("e3", ["bo", "ada"])
    assert (listed.id, listed.story) == ("c4", "School.")
    assert (unlisted.names, unlisted.story) == (("Bo Lund", "Ada Reed"), "School.")
    assert library.pairing("e1", ["ada", "bo"]).story == ""


@pytest.mark.parametrize(
    ("options", "selected"),
    [
        ("", ["c1", "c3", "c4", "c2"]),
        (",scenario=e1", ["c1", "c2"]),
        (",scenario=pie", ["c1", "c3", "c2"]),
        (",scenario=hard", ["c4"]),
        (",pairing=c2", ["c2"]),
    ],
)
def test_selection_takes_every_scenario_before_any_twice(export, options, selected):
    game = make_environment(f"sotopia:data={export()}{options}")
    assert ids(game) == selected
    assert [game.start(["a", "b"], seed).pairing.id for seed in range(len(selected) * 2)] == selected * 2


def test_one_pairing_plays_without_its_folder(export):
    folder = export()
    game = Sotopia(data=folder, turns=5)
    (folder / "agent_profiles.jsonl").unlink()
    one = game.only(game.pairings()[2])
    assert (ids(one), one.turns) == (["c4"], 5)


@pytest.mark.parametrize(
    "file",
    [
        "agent_profiles.jsonl",
        "environment_profiles.jsonl",
        "relationship_profiles.jsonl",
        "env_agent_combo_storages.jsonl",
        "env_ids.json",
    ],
)
def test_a_missing_file_is_named(export, file):
    folder = export()
    (folder / file).unlink()
    with pytest.raises(InputError, match=f"{file}: no such"):
        Sotopia(data=folder, scenario="hard")


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        (
            "env_agent_combo_storages",
            {"env_id": "e9"},
            "4: record c4: the scenario 'e9' is not in environment_",
        ),
        (
            "env_agent_combo_storages",
            {"agent_ids": ["ada", "x"]},
            "4: record c4: the character 'x' is not in",
        ),
        ("env_agent_combo_storages", {"agent_ids": ["bo", "bo"]}, "4: record c4: .* two different"),
        ("relationship_profiles", {"agent2_id": "x"}, "1: record r1: the character 'x' is not in agent_"),
        (
            "environment_profiles",
            {"agent_goals": ["a", "<p>b"]},
            "3: record e3: agent_goals.1: broken markup",
        ),
        ("environment_profiles", {"scenario": "a</p>"}, "3: record e3: scenario: broken markup"),
        ("environment_profiles", {"relationship": 6}, "3: record e3: relationship: '6' is not 0 to 5"),
        ("agent_profiles", {"pk": "ada"}, "2: record ada: line 1 has the same id"),
        ("agent_profiles", {"pk": None}, "2: the record has no id"),
    ],
)
def test_a_fault_is_named_by_file_and_record(export, file, change, message):
    with pytest.raises(InputError, match=f"{file}.jsonl, line {message}"):
        load_sotopia(export(**{file: change}))


def test_a_hard_id_that_points_nowhere_is_named(export):
    folder = export()
    (folder / "env_ids.json").write_text('{"sotopia_hard_env_id": ["e9"]}')
    with pytest.raises(InputError, match=r"env_ids\.json: record sotopia_hard_env_id: the scenario 'e9'"):
        Sotopia(data=folder, scenario="hard")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scenario": "walnut-trea"}, "Did you mean 'walnut-tree'"),
        ({"pairing": "x"}, "Unknown pairing 'x'"),
        ({"scenario": "hard"}, "needs data=DIR"),
        ({"data": "absent"}, "absent: no such folder"),
        ({"scenario": "absent.yaml"}, "absent.yaml: no such scenario file"),
        ({"turns": 0}, "turns must be a whole number"),
    ],
)
def test_a_wrong_option_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        Sotopia(**options)


def test_a_short_file_is_a_scenario(tmp_path):
    (path := tmp_path / "rain.yaml").write_text(OWN)
    (pairing,) = Sotopia(scenario=path).pairings()
    ada, bo = pairing.characters
    assert (pairing.id, pairing.names, pairing.scenario.relationship) == ("rain", ("Ada van Reed", "Bo"), 3)
    assert (ada.age, ada.moral_values, bo.secret) == (30, ("care",), "no")
    assert pairing.scenario.agent_goals == ("Take it.", "Keep it.")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("secret:", "secrets:", "key of character 2 'secrets'. Did you mean 'secret'"),
        ("Keep it.", "", "character 2 has no 'goal'"),
        ("Keep it.", "<p>Keep it.", "character 2, goal: broken markup"),
        ("Keep it.", '<p viewer="environment">Keep it.</p>', "nothing that its owner may read"),
        ("secret: no", 'public_info: <p viewer="environment">a</p>', "only in a goal or a scenario"),
        ("friend", "rival", "'rival' is not 0 to 5"),
        ("name: Bo", "name: Ada van Reed", "both characters are named"),
        ("  - name: Bo", "  - name: Cy\n  - name: Bo", "must list two characters"),
        (OWN, "", "must have the keys"),
    ],
)
def test_a_fault_in_a_scenario_file_is_named(tmp_path, old, new, message):
    (path := tmp_path / "rain.yaml").write_text(OWN.replace(old, new))
    with pytest.raises(InputError, match=f"rain.yaml: .*{message}"):
        Sotopia(scenario=path)


def test_eight_scenarios_with_every_relationship_are_shipped():
    pairings = Sotopia().pairings()
    assert len(pairings) == 8
    assert {pairing.scenario.relationship for pairing in pairings} == set(range(6))


def test_every_published_record_loads(published):
    library = load_sotopia(published)
    counts = [
        len(part) for part in (library.characters, library.scenarios, library.stories, library.pairings)
    ]
    assert counts == [40, 90, 120, 450]
    assert len({pairing.scenario.id for pairing in Sotopia(data=published).pairings()[:90]}) == 90
    assert len({pairing.scenario.id for pairing in Sotopia(data=published, scenario="hard").pairings()}) == 14
