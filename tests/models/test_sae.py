"""SAEs against what their own libraries computed (saes/regenerate.py), and files that must be refused."""

import json
import shutil
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from secondguess import InputError
from secondguess.models.sae import Sae, load_sae

SAVED = Path(__file__).parent / "saes"
EXPECTED = dict(np.load(SAVED / "expected.npz"))
X = EXPECTED["x"]
LENS = ["standard", "standard-raw", "jumprelu", "jumprelu-raw", "topk", "topk-raw", "topk-rescaled"]
SPARSIFY, TRANSCODER, GEMMA = "sparsify/layers.3", "sparsify/layers.4", "gemma-scope/layer_3"
NAMES = [*(f"saelens/{name}" for name in LENS), SPARSIFY, TRANSCODER, GEMMA]


def copy(name, folder, **options):
    shutil.copytree(SAVED / name, folder, dirs_exist_ok=True)
    if options:
        config = folder / "cfg.json"
        config.write_text(json.dumps(json.loads(config.read_text()) | options))
    return folder


def assert_encodes_like(sae, name):
    np.testing.assert_allclose(sae.encode(X), EXPECTED[f"{name}:latents"], atol=1e-5, rtol=0)


@pytest.mark.parametrize("name", NAMES)
def test_latents_are_the_librarys_own_also_after_saving(name, tmp_path):
    loaded = load_sae(SAVED / name)
    loaded.save(tmp_path)
    for sae in (loaded, load_sae(tmp_path)):
        assert (sae.width, sae.latents, sae.layer, sae.transcoder) == (6, 12, 3, name == TRANSCODER)
        assert_encodes_like(sae, name)
        np.testing.assert_allclose(sae.decode(sae.encode(X)), EXPECTED[f"{name}:decoded"], atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    "file", [f"{GEMMA}/params.npz", f"{SPARSIFY}/sae.safetensors", f"{SPARSIFY}/cfg.json"]
)
def test_a_file_stands_for_its_folder(file):
    assert_encodes_like(load_sae(SAVED / file), file.rpartition("/")[0])


def test_the_older_saelens_layout_is_read_and_resid_pre_is_the_block_before(tmp_path):
    old = {"d_in": 6, "d_sae": 12, "hook_point": "blocks.8.hook_resid_pre", "normalize_activations": False}
    old |= {"activation_fn_str": "topk", "activation_fn_kwargs": {"k": 5}}
    (copy("saelens/topk", tmp_path) / "cfg.json").write_text(json.dumps(old))
    assert load_sae(tmp_path).layer == 7
    assert_encodes_like(load_sae(tmp_path), "saelens/topk")


def test_bfloat16_weights_are_read(tmp_path):
    halves = {n: t.to(torch.bfloat16) for n, t in load_file(SAVED / SPARSIFY / "sae.safetensors").items()}
    save_file(halves, copy(SPARSIFY, tmp_path) / "sae.safetensors")
    assert load_sae(tmp_path).b_dec.tolist() == halves["b_dec"].tolist()


def test_a_layer_may_be_given_only_where_the_files_do_not_say_otherwise(tmp_path):
    assert load_sae(copy(SPARSIFY, tmp_path)).layer is None
    assert load_sae(tmp_path, layer=0).layer == 0
    assert load_sae(copy(SPARSIFY, tmp_path / "gpt_neox.layers.11/seed2")).layer == 11
    with pytest.raises(InputError, match="output of layer 3, not of layer 5"):
        load_sae(SAVED / SPARSIFY, layer=5)


def test_a_wrong_width_or_layer_is_named():
    sae = load_sae(SAVED / GEMMA)
    sae.check(6, 4)
    with pytest.raises(InputError, match=r"width 6.*width 576"):
        sae.check(576, 30)
    with pytest.raises(InputError, match=r"layer 3.*layers 0 to 2"):
        sae.check(6, 3)


def test_variance_explained_is_as_worked_by_hand_and_ignores_an_outsize_token():
    keeps_positives = Sae(np.eye(2), np.zeros(2), np.eye(2), np.zeros(2))
    assert keeps_positives.variance_explained([[3, -1], [1, 1], [-900, 0]]) == pytest.approx(1 - 1 / 4)
    assert load_sae(SAVED / TRANSCODER).variance_explained(X) is None


@pytest.mark.parametrize(
    ("name", "folder", "options", "cause"),
    [
        ("saelens/topk", "a", {"metadata": {"hook_name": "blocks.3.hook_mlp_out"}}, "not the residual"),
        ("saelens/topk", "a", {"metadata": {"hook_name": "blocks.3.hook_resid_mid"}}, "not the residual"),
        ("saelens/topk", "a", {"metadata": {"hook_name": "blocks.0.hook_resid_pre"}}, "embeddings"),
        ("saelens/topk", "a", {"architecture": "gated"}, "architecture = 'gated'"),
        ("saelens/topk", "a", {"normalize_activations": "layer_norm"}, "normalize_activations"),
        ("saelens/topk", "a", {"k": None}, "gives no k"),
        ("saelens/topk", "a", {"k": 13}, "12 latents, not 13"),
        ("saelens/topk", "a", {"d_in": 7}, r"shape \(6, 12\), but cfg.json says \(7, 12\)"),
        ("saelens/topk", "a", {"d_sae": "many"}, "not valid: d_sae"),
        ("saelens/topk", "a", {"architecture": "jumprelu"}, "lacks threshold"),
        ("saelens/jumprelu", "a", {"architecture": "standard"}, "also holds threshold"),
        (SPARSIFY, "layers.3.mlp", {}, "not the residual"),
        (SPARSIFY, "embed_tokens", {}, "not the residual"),
        (SPARSIFY, "a", {"activation": "groupmax"}, "groupmax"),
        (SPARSIFY, "a", {"skip_connection": True}, "skip_connection"),
        (GEMMA, "gemma-scope-2b-pt-mlp/layer_3/width_16k/average_l0_9", {}, "not the residual"),
    ],
)
def test_what_would_give_wrong_latents_is_refused(name, folder, options, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        load_sae(copy(name, tmp_path / folder, **options))


@pytest.mark.parametrize(
    "file", [f"{GEMMA}/params.npz", f"{SPARSIFY}/sae.safetensors", f"{SPARSIFY}/cfg.json"]
)
def test_a_file_cut_short_is_named(file, tmp_path):
    name, _, part = file.rpartition("/")
    (copy(name, tmp_path) / part).write_bytes((SAVED / file).read_bytes()[:100])
    with pytest.raises(InputError, match=f"{part} is (damaged|not valid)"):
        load_sae(tmp_path)


@pytest.mark.parametrize(
    ("b_dec", "cause"),
    [
        (np.full(6, np.nan), "not finite"),
        (np.zeros(5), "b_dec has shape"),
        (np.array([{}]), "holds a pickle"),
    ],
)
def test_a_bad_array_is_refused(b_dec, cause, tmp_path):
    np.savez(tmp_path / "params.npz", **dict(np.load(SAVED / GEMMA / "params.npz")) | {"b_dec": b_dec})
    with pytest.raises(InputError, match=cause):
        load_sae(tmp_path)


def test_a_torch_checkpoint_is_refused_as_a_pickle(tmp_path):
    torch.save({"W_enc": torch.zeros(1)}, tmp_path / "ae.pt")
    for source in (tmp_path, tmp_path / "ae.pt"):
        with pytest.raises(InputError, match=r"ae\.pt is a pickle"):
            load_sae(source)


def test_a_folder_of_several_or_a_missing_one_says_what_to_name(tmp_path):
    with pytest.raises(InputError, match=r"such as layers\.3"):
        load_sae(SAVED / "sparsify")
    with pytest.raises(InputError, match="no such file or folder"):
        load_sae(tmp_path / "absent")


def test_a_hub_name_fetches_one_saes_files_and_nothing_else(monkeypatch):
    fetched = []
    files = [path.relative_to(SAVED).as_posix() for path in SAVED.rglob("*.*")] + [f"{SPARSIFY}/state.pt"]
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr(huggingface_hub, "list_repo_files", {"lab/saes": files}.__getitem__)
    monkeypatch.setattr(
        huggingface_hub, "hf_hub_download", lambda _, file: fetched.append(file) or SAVED / file
    )
    sae = load_sae(f"lab/saes/{SPARSIFY}")
    assert_encodes_like(sae, SPARSIFY)
    assert (sae.layer, fetched) == (3, [f"{SPARSIFY}/cfg.json", f"{SPARSIFY}/sae.safetensors"])
    with pytest.raises(InputError, match="Name the subfolder"):
        load_sae("lab/saes")
    with pytest.raises(InputError, match="the hub did not give it"):
        load_sae("lab/other")


SCOPE_2 = "resid_post/layer_13_width_16k_l0_medium"


def gemma_scope_2(folder, **options):
    """Our own file, under the names that SAELens' loader reads. With no options it has no configuration."""
    folder.mkdir(parents=True)
    tensors = {
        "w_enc": [[1.0, 0, 1], [0, 1, 1]],
        "b_enc": [0.0, 1, -1],
        "threshold": [0.5, 3.5, 1],
        "w_dec": [[1.0, 0], [0, 1], [1, 1]],
        "b_dec": [10.0, 20],
    }
    save_file({name: torch.tensor(each) for name, each in tensors.items()}, folder / "params.safetensors")
    if options:
        config = {"hf_hook_point_in": "model.layers.13.output", "architecture": "jump_relu", "width": 3}
        (folder / "config.json").write_text(json.dumps(config | options))
    return folder


@pytest.mark.parametrize(
    ("folder", "options", "file"),
    [
        ("mine", {"type": "sae"}, ""),
        ("mine", {"type": "sae"}, "config.json"),
        (SCOPE_2, {}, "params.safetensors"),
    ],
)
def test_gemma_scope_2_gives_the_latents_worked_by_hand(tmp_path, folder, options, file):
    sae = load_sae(gemma_scope_2(tmp_path / folder, **options) / file)
    latents = sae.encode([1, 2])  # 1, 3 and 2 before the thresholds
    assert (sae.layer, latents.tolist(), sae.decode(latents).tolist()) == (13, [1, 0, 2], [13, 22])


def test_gemma_scope_2_is_downloaded_with_its_configuration_alone(tmp_path, monkeypatch):
    gemma_scope_2(tmp_path / SCOPE_2, type="sae")
    files = [f"{SCOPE_2}/{name}" for name in ("config.json", "params.safetensors", "examples.safetensors")]
    fetched = []
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr(huggingface_hub, "list_repo_files", lambda _: files)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda _, f: fetched.append(f) or tmp_path / f)
    assert load_sae(f"google/gemma-scope-2-1b-pt/{SCOPE_2}").layer == 13
    assert fetched == files[:2]


@pytest.mark.parametrize(
    ("folder", "options", "cause"),
    [
        ("mlp_out_all/layer_1_width_16k_l0_big", {}, "mlp_out_all, and not the residual"),
        ("mine", {"hf_hook_point_in": "model.layers.1.self_attn.o_proj.input"}, "not the residual"),
        (
            "mine",
            {"hf_hook_point_in": "model.layers.1.post_feedforward_layernorm.output"},
            "not the residual",
        ),
        ("mine", {"type": "transcoder"}, "config.json has type = 'transcoder'"),
    ],
)
def test_gemma_scope_2_of_another_site_is_refused(tmp_path, folder, options, cause):
    with pytest.raises(InputError, match=cause):
        load_sae(gemma_scope_2(tmp_path / folder, **options))
