"""Where a model's files are: a local folder, the Hugging Face cache, or a download."""

import hashlib
import json
import re
import shutil
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from filelock import FileLock

from selfdx.core.console import note
from selfdx.core.errors import InputError
from selfdx.core.identity import Identity, file_identity
from selfdx.core.records import digest

_SMALL_FILES = ["*.json", "*.jinja", "*.model", "*.txt"]
# Llama's repositories hold a second copy of the weights under original/, Mistral's beside the first.
_NEVER = ["*/*", "consolidated*"]
# A download that was cut short may have left tokenizer_config.json alone, which is no tokenizer.
_VOCABULARIES = ("tokenizer.json", "tokenizer.model", "tekken.json", "vocab.json", "vocab.txt", "spm.model")
_SAMPLED_BYTES = 2**20


@cache
def locate(model: str, *, weights: bool = True) -> Path:
    """Find the folder of `model`, `model@revision` or a local path. A cached copy needs no network."""
    folder = find_local(model, weights=weights) or _download(model, weights)
    if not _is_whole(folder, weights):
        raise InputError(f"model {model}: {folder} lacks config.json, a tokenizer or safetensors weights.")
    return folder


def find_local(model: str, *, weights: bool = True) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    if Path(model).is_dir():
        return Path(model)
    if model.startswith(("/", ".", "~")):
        raise InputError(f"model {model}: no such folder.")
    name, _, revision = model.partition("@")
    try:
        config = try_to_load_from_cache(name, "config.json", revision=revision or None)
    except ValueError:
        raise InputError(f"model {model}: neither a folder nor a Hugging Face name like owner/model.") from None
    if not isinstance(config, str):
        return None
    folder = Path(config).parent
    return folder if _is_whole(folder, weights) else None


def _is_whole(folder: Path, weights: bool) -> bool:
    if not (folder / "config.json").is_file() or not any((folder / name).is_file() for name in _VOCABULARIES):
        return False
    index = folder / "model.safetensors.index.json"
    shards = {"model.safetensors"}
    if index.is_file():
        shards = set(json.loads(index.read_bytes())["weight_map"].values())
    return not weights or all((folder / shard).is_file() for shard in shards)


def check_available(model: str) -> None:
    """Raise unless the weights are here, or may be downloaded and have room. It downloads nothing."""
    if find_local(model):
        locate(model)
        return
    needed = _bytes_to_download(model)
    free = free_disk()
    if needed > free:
        raise InputError(
            f"model {model}: its download takes {needed / 2**30:.0f} GiB, and the cache's disk has "
            f"{free / 2**30:.0f} GiB free. Set HF_HOME to a folder on a larger one."
        )


def free_disk() -> int:
    from huggingface_hub.constants import HF_HUB_CACHE

    # Before the first download the cache does not exist, and its nearest parent shows the free space.
    cache_folder = Path(HF_HUB_CACHE)
    return shutil.disk_usage(next(path for path in (cache_folder, *cache_folder.parents) if path.exists())).free


@cache
def _bytes_to_download(model: str) -> int:
    """A dry run asks the Hub about every file, and so meets any gate that the download would."""
    files = _snapshot(model, weights=True, dry_run=True)
    return sum(file.file_size for file in files if file.will_download)


def _download(model: str, weights: bool) -> Path:
    """Of the processes that a launcher starts, the first to get here downloads, and the others find it done."""
    from huggingface_hub.constants import HF_HUB_CACHE

    _refuse_offline(model)
    with FileLock(Path(HF_HUB_CACHE, ".locks", f"selfdx-{digest(model, weights)}.lock")):
        folder = find_local(model, weights=weights)
        if folder:
            return folder
        if weights:
            note(f"Downloading {model}")
        return Path(_snapshot(model, weights=weights))


def _snapshot(model: str, *, weights: bool, dry_run: bool = False) -> Any:
    from huggingface_hub import errors, hf_hub_download, snapshot_download

    _refuse_offline(model)
    name, _, revision = model.partition("@")
    patterns = [*_SMALL_FILES, "*.safetensors"] if weights else _SMALL_FILES
    try:
        # The commit is that of config.json, as in transformers. A mirror may list a newer one than it has files for.
        config = hf_hub_download(name, "config.json", revision=revision or None, dry_run=dry_run)
        commit = Path(config).parent.name if isinstance(config, str) else config.commit_hash
        return snapshot_download(
            name, revision=commit, allow_patterns=patterns, ignore_patterns=_NEVER, dry_run=dry_run
        )
    except (errors.HfHubHTTPError, errors.LocalEntryNotFoundError, errors.DryRunError) as error:
        first_line = str(error.__cause__ if isinstance(error, errors.DryRunError) else error).strip().splitlines()[0]
        # A request's id would make one problem look like several.
        cause = first_line.partition(" (Request ID")[0][:160]
        raise InputError(
            f"model {model}: cannot be downloaded ({cause}).\n"
            f"Check the name and the network. If it is gated, accept its licence at https://huggingface.co/{name} "
            "and set HF_TOKEN. `model` may also be a local folder."
        ) from None


def _refuse_offline(model: str) -> None:
    from huggingface_hub.constants import HF_HUB_OFFLINE

    if HF_HUB_OFFLINE:
        raise InputError(f"model {model}: not in the cache, and HF_HUB_OFFLINE is set. Run `selfdx fetch` online.")


def commit_of(model: str) -> str | None:
    """Name the commit of a Hub model: the one that its name gives, or else the one that the cache holds."""
    if named := re.search(r"@([0-9a-f]{40})$", model):
        return named[1]
    try:
        folder = None if Path(model).is_dir() else find_local(model, weights=False)
    except InputError:
        return None
    return folder.name if folder else None


def model_identity(model: str) -> Identity:
    """Record the weights that `model` stands for: a folder's content, or the commit that is loaded from the Hub."""
    if Path(model).is_dir():
        return file_identity(model, folder_digest(Path(model)))
    if not commit_of(model):
        # If the download fails, no work can be done with the model, and the preflight says why.
        with suppress(InputError):
            locate(model, weights=False)
    return {"name": model.partition("@")[0], "commit": commit_of(model)}


def folder_digest(folder: Path) -> str:
    """Digest the weights, settings and templates in the folder of a model or an adapter."""
    contents = []
    for path in sorted(folder.glob("*")):
        if not path.name.endswith((".safetensors", ".json", ".jinja")):
            continue
        size = path.stat().st_size
        # Reading 141 GB for a hash would take minutes, and training changes a file all over.
        samples = []
        with path.open("rb") as file:
            for start in range(0, size, max(size // 8, _SAMPLED_BYTES)):
                file.seek(start)
                samples.append(hashlib.sha256(file.read(_SAMPLED_BYTES)).hexdigest())
        contents.append((path.name, size, samples))
    return digest(contents)
