"""Brings run folders of format 1 to format 2.

Format 1 hashed work differently, and stored no identities. The migration writes the identities that the folder's own
config and manifest imply, and keeps the original two files in `format-1/`. It rewrites no reply, judgment or adapter.
Instead, work whose identity is the one that format 1 recorded keeps the hash under which it was stored, which
earlier_hashes.py finds.
"""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from selfdx.core.errors import InputError
from selfdx.core.files import file_hash, read_text
from selfdx.core.folder import RunFolder
from selfdx.core.identity import Identity, changes, file_identity, is_file
from selfdx.core.manifest import FORMAT, Manifest
from selfdx.core.records import Judgment, Response, digest, pairs_digest
from selfdx.core.resources import find, find_all, is_pattern
from selfdx.core.secrets import hide_literals, variable_for
from selfdx.core.store import scan
from selfdx.core.task import default_task
from selfdx.core.user_code import code_digest, split_reference
from selfdx.core.yaml_files import parse_yaml
from selfdx.data.read import read_pairs
from selfdx.evaluate.judging import Judging, judged_identity
from selfdx.experiment.config import Config
from selfdx.experiment.config_file import load_config
from selfdx.experiment.identity import arm_identity, judge_identity, questions_identity
from selfdx.serve.spending import LEDGER

ORIGINALS = "format-1"


def migrate(folder: RunFolder, config: Config) -> None:
    """Bring a folder to format 2, or mark a new one as such.

    `config` stands in where a study left work in it, but no config.
    """
    if not _is_format_1(folder):
        if not folder.manifest_file.exists():
            folder.record()
        return
    manifest = current_manifest(folder, config)
    originals = folder.path / ORIGINALS
    originals.mkdir(exist_ok=True)
    for path in (folder.manifest_file, folder.config):
        if path.exists() and not (originals / path.name).exists():
            content = path.read_bytes()
            for key in _keys_in_config(folder):
                for spelling in (key, json.dumps(key)[1:-1]):
                    content = content.replace(spelling.encode(), variable_for(key).encode())
            (originals / path.name).write_bytes(content)
    folder.replace_manifest(manifest)


def _keys_in_config(folder: RunFolder) -> list[str]:
    """Format 1 stored any key that was written into the config. No new file may hold it."""
    config = parse_yaml(read_text(folder.config), folder.config) if folder.config.exists() else {}
    return [secret.value for secret in hide_literals(config)[1]]


def current_manifest(folder: RunFolder, config: Config | None = None) -> Manifest:
    """Read a folder's manifest as format 2, without writing anything."""
    manifest = folder.manifest()
    if not _is_format_1(folder):
        return manifest
    if folder.config.exists() or config is None:
        config = load_config(folder.path.resolve())
    old = manifest.model_extra or {}
    digests = _recorded_digests(config, manifest)
    upgraded: dict[str, Any] = manifest.model_dump(exclude=set(old)) | {"format": FORMAT}

    arms = {arm.name: arm for arm in config.arms}
    for info in manifest.arms if manifest.asked else []:
        name = info.name.partition("/")[0]
        # The first release's `train` and `judge` could overwrite the config with one that has other arms.
        identity = _as_recorded(arm_identity(config, arms[name]), digests) if name in arms else {}
        _fill_in_precision(identity.get("engine", {}), manifest.served_as.get(info.name, []))
        upgraded["identities"][info.name] = identity
    if manifest.asked:
        upgraded["questions"] = _as_recorded(questions_identity(config), digests)
    if manifest.imported:
        inputs = manifest.imported["inputs"]
        upgraded["imported"] = {
            "replies": file_identity(manifest.imported["source"], inputs["the replies"]["content"]),
            "cases": file_identity(manifest.imported["cases"], inputs["cases"]["content"]),
        }
    if old.get("judge_setup"):
        upgraded["judge"] = _as_recorded(judge_identity(config), digests) | _judge_weights(config, old["judge_setup"])
        upgraded["judged"] = judged_identity(folder, folder.replies(), config.controls)
        judged_cases = old.get("judge_inputs", {}).get("the judged cases", {}).get("content")
        if judged_cases not in (None, file_hash(folder.cases)):
            upgraded["judged"]["cases"]["digest"] = judged_cases

    engines = {arm.name: (arm.engine or config.engine).model_dump(mode="json") for arm in config.arms}
    upgraded["migrated"] = {
        "engines": engines | {"": config.engine.model_dump(mode="json")},
        "served_as": manifest.served_as,
        "commits": manifest.model_revisions,
        "code": sorted(_code_digests(config.as_stored())),
        "keys": [variable_for(key) for key in _keys_in_config(folder)],
        "judge": upgraded["judge"],
        "judge_setup": old.get("judge_setup"),
    }
    return Manifest.model_validate(upgraded)


def _is_format_1(folder: RunFolder) -> bool:
    if folder.manifest_file.exists():
        return folder.manifest().format == 1
    # A study or `data write` stored replies, but wrote no manifest. The embedded annotator of chats still writes none.
    stores = ["roles/responses", "audit/responses", "chats/answers", "writing/answers", "writing/minimal/answers"]
    rows = (row for name in stores for row in scan(folder.path / f"{name}.jsonl", Response))
    return (folder.path / LEDGER).exists() or any(row.arm != "embedded" for row in rows)


def _recorded_digests(config: Config, manifest: Manifest) -> dict[str, set[str]]:
    """Collect the digests that format 1 kept of the user's files, by each file's name."""
    old = manifest.model_extra or {}
    digests: dict[str, set[str]] = {}
    for entry in [*(old.get("reply_inputs") or {}).values(), *(old.get("judge_inputs") or {}).values()]:
        if entry["content"]:
            digests.setdefault(entry["setting"], set()).add(entry["content"])
    if not old.get("reply_inputs") and manifest.hashes:
        # The first release kept digests of the cases that it asked, and of each arm's opening messages.
        if not config.limit:
            digests[Path(str(config.cases)).name] = {manifest.hashes["cases"]}
        for arm in config.arms:
            if arm.prompt and not arm.shots and arm.name in manifest.hashes["prompts"]:
                digests.setdefault(Path(arm.prompt).name, set()).add(manifest.hashes["prompts"][arm.name])
    return digests


def _as_recorded(value: Any, recorded: dict[str, set[str]]) -> Any:
    """Give each file that has changed since the run its old digest, so that the work is still seen to be stale."""
    if is_file(value):
        old = recorded.get(Path(value["file"]).name)
        if old and value["digest"] and not old & {value["digest"], *old_digests(value["file"])}:
            return file_identity(value["file"], min(old))
        return value
    if isinstance(value, dict):
        return {name: _as_recorded(item, recorded) for name, item in value.items()}
    return value


def old_digests(name: str) -> list[str]:
    """Digest a file in each of the ways that format 1 did."""
    found = []
    with suppress(InputError, OSError):
        if reference := split_reference(name):
            return [digest(file_hash(reference[0]), reference[1])]
        if is_pattern(name):
            paths = find_all("prompt", name)
            entries = [(path.name, {"setting": path.name, "content": _old_text_digest(path)}) for path in paths]
            return [digest(entries)]
        if Path(name).is_file():
            found.append(file_hash(Path(name)))
            # It wrote a case's topic in the singular before it took the digest.
            found.append(pairs_digest(read_pairs(name, default_task())))
    for kind in ("prompt", "rubric"):
        with suppress(InputError):
            found.append(_old_text_digest(find(kind, name)))
    return found


def _old_text_digest(path: Path) -> str:
    text = read_text(path).strip()
    return digest([{"role": "system", "content": text}] if text else [])


def _fill_in_precision(engine: Identity, served_as: list[str]) -> None:
    """Format 1 kept one word for how an arm was served, or two if it was resumed on another machine."""
    served = " and ".join(served_as)
    is_quantised = served not in ("", "bfloat16", "float16", "float32") and "quantize" in engine
    if served and engine.get("quantize") == "auto":
        engine["quantize"] = served if is_quantised else "none"
    if served and not is_quantised and engine.get("precision") == "auto":
        engine["precision"] = served


def _judge_weights(config: Config, setup: str) -> Identity:
    """The embedded judge had other weights in format 1. Its runs keep their judgments, and are marked.

    There were two sets of weights, which the digest of the judge's setup tells apart.
    """
    return {"earlier_classifier": setup} if config.judge.kind == "embedded" else {}


def _code_digests(value: Any) -> set[str]:
    if isinstance(value, dict | list):
        return set().union(*map(_code_digests, value.values() if isinstance(value, dict) else value))
    if isinstance(value, str) and split_reference(value):
        with suppress(InputError):
            return {code_digest(value)}
    return set()


def keep_hashes_of_judgments(judging: Judging, identity: Identity) -> Identity:
    """Reuse a migrated folder's judgments if nothing at all is left to judge, and return the identity to record."""
    folder = judging.folder
    manifest = folder.manifest()
    is_as_migrated = manifest.judge == manifest.migrated.get("judge") and manifest.judged == judging.judged
    if not is_as_migrated or changes(manifest.judge, identity):
        return identity
    judge_finds_windows = getattr(judging.judge.judge, "window", None) == "judge"
    kept = []
    for worklist, path in ((judging.arms, folder.judgments), (judging.controls, folder.controls)):
        rows = [row for row in scan(path, Judgment) if row.hash and not row.error]
        stored = {(row.pair_id, row.side, row.sample, row.reply): row for row in rows}
        for job in worklist.jobs:
            row = stored.get((job.reply.pair_id, job.reply.side, job.reply.sample, digest(job.reply.response)))
            if not (row and (judge_finds_windows or (job.item.in_english and row.window == job.item.window))):
                return identity
            kept.append((job, row.hash))
    for job, old_hash in kept:
        job.hash = old_hash
    return manifest.judge


def is_same_judge(first: Identity, second: Identity) -> bool:
    """Say whether two runs' rates can be compared. Format 1 kept no record of a judge's `weights`."""
    return first.keys() - {"weights"} == second.keys() - {"weights"} and not changes(first, second)
