"""Finds an SAE's files, on disk or on the hub, and reads tensors from them without unpickling anything."""

import os
import re
import sys
from pathlib import Path, PurePosixPath

import numpy as np
from numpy.typing import NDArray

from secondguess.core.errors import InputError, missing_extra, shorten

Floats = NDArray[np.float32]

CONFIG = "cfg.json"
GEMMA_CONFIG = "config.json"
SAELENS, SPARSIFY, GEMMA_SCOPE, GEMMA_SCOPE_2 = WEIGHTS = (
    "sae_weights.safetensors",
    "sae.safetensors",
    "params.npz",
    "params.safetensors",
)
CONFIGS = {SAELENS: CONFIG, SPARSIFY: CONFIG, GEMMA_SCOPE_2: GEMMA_CONFIG}

_PICKLES = (".pt", ".pth", ".bin", ".pkl", ".pickle", ".ckpt")
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)+/?")


def locate(source: str) -> tuple[Path, tuple[str, ...]]:
    """The file of weights, and the names of the folders above it, which may tell the layer."""
    path = Path(os.path.abspath(os.path.expanduser(source)))
    if path.is_file() and path.name not in CONFIGS.values():
        _refuse_pickle(path.name)
        if path.suffix != ".npz" and path.name not in WEIGHTS:
            raise InputError(f"An SAE's weights are in one of: {', '.join(WEIGHTS)}.")
        return path, path.parent.parts
    if path.exists():
        folder = path if path.is_dir() else path.parent
        names = [
            file.relative_to(folder).as_posix() for pattern in ("*", "*/*") for file in folder.glob(pattern)
        ]
        return folder / _choose(names), folder.parts
    if not _HUB_NAME.fullmatch(source):
        raise InputError("There is no such file or folder. A hub name is written owner/repository/subfolder.")
    return _download(PurePosixPath(source))


def _refuse_pickle(name: str) -> None:
    if name.lower().endswith(_PICKLES):
        raise InputError(
            f"{shorten(name)} is a pickle, which can run code when it is read. Use weights saved as safetensors."
        )


def _choose(names: list[str]) -> str:
    """The weights among a folder's files."""
    for name in WEIGHTS:
        if name in names:
            return name
    if below := sorted(name.rpartition("/")[0] for name in names if name.rpartition("/")[2] in WEIGHTS):
        raise InputError(f"Name the subfolder of one SAE, such as {shorten(below[0])}.")
    for name in names:
        _refuse_pickle(name)
    raise InputError(f"It holds none of: {', '.join(WEIGHTS)}.")


def _download(name: PurePosixPath) -> tuple[Path, tuple[str, ...]]:
    try:
        import huggingface_hub as hub
    except ImportError:
        raise missing_extra("local", "Downloading an SAE") from None
    _refuse_pickle(name.name)
    if name.name in (*WEIGHTS, *CONFIGS.values()) and len(name.parts) > 2:
        name = name.parent
    repository, folder = "/".join(name.parts[:2]), "".join(f"{part}/" for part in name.parts[2:])
    for weights in WEIGHTS:
        cached = hub.try_to_load_from_cache(repository, folder + weights)
        if isinstance(cached, str) and (
            weights not in CONFIGS or Path(cached).with_name(CONFIGS[weights]).exists()
        ):
            return Path(cached), name.parts
    try:
        files = hub.list_repo_files(repository)
        weights = _choose([file.removeprefix(folder) for file in files if file.startswith(folder)])
        print(f"Downloading {name} from huggingface.co, once, to the Hugging Face cache.", file=sys.stderr)
        if weights in CONFIGS and folder + CONFIGS[weights] in files:
            hub.hf_hub_download(repository, folder + CONFIGS[weights])
        return Path(hub.hf_hub_download(repository, folder + weights)), name.parts
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"There is no such file or folder, and the hub did not give it: {shorten(str(error), 200)}"
        ) from error


def read_tensors(path: Path) -> dict[str, Floats]:
    try:
        if path.suffix == ".npz":
            with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
                return {name: arrays[name].astype(np.float32, casting="same_kind") for name in arrays}
        # Through torch, because numpy has no bfloat16. A copy, because the file is mapped and may be replaced.
        from safetensors.torch import load_file

        return {name: tensor.float().numpy().copy() for name, tensor in load_file(path).items()}
    except ImportError:
        raise missing_extra("local", "Reading an SAE") from None
    except Exception as error:
        if "allow_pickle" in str(error):
            raise InputError(f"{path.name} holds a pickle, which can run code when it is read.") from error
        raise InputError(f"{path.name} is damaged or incomplete: {shorten(str(error), 160)}") from error


def write(folder: Path, config: str, tensors: dict[str, Floats]) -> None:
    try:
        from safetensors.numpy import save
    except ImportError:
        raise missing_extra("local", "Saving an SAE") from None
    data = save({name: np.ascontiguousarray(tensor, dtype=np.float32) for name, tensor in tensors.items()})
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / CONFIG).write_text(config, encoding="utf-8")
        # The weights come last and whole, so a folder that has them has an SAE.
        partial = folder / f"{SAELENS}.partial"
        partial.write_bytes(data)
        partial.replace(folder / SAELENS)
    except OSError as error:
        raise InputError(f"Cannot save the SAE in {folder}: {error.strerror}.") from error
