"""A user's own Python files: running them, and blaming their failures on their own lines."""

import ast
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.util import cache_from_source
from pathlib import Path
from types import ModuleType
from typing import Any

from selfdx.core.errors import InputError, SelfdxError
from selfdx.core.files import file_hash
from selfdx.core.records import digest, nearest

# The hash of each user's file that this process has run. It also tells their frames from ours in a traceback.
_user_files: dict[str, str] = {}
# The folders that were added to `sys.path`, so that a user's file can import its neighbours.
_user_folders: set[str] = set()


def split_reference(reference: str) -> tuple[Path, str] | None:
    """The file and the name in `my_file.py:Name`, or None if the text has another form."""
    file, _, name = reference.rpartition(":")
    return (Path(file), name) if file.endswith(".py") and name.isidentifier() else None


def code_digest(reference: str) -> str:
    """Digest a user's file together with the files that it imports from beside it. The file is not run."""
    path, name = _existing(reference)
    return digest(name, [file_hash(file) for file in _with_imports(path)])


def load_reference(reference: str) -> Any:
    path, name = _existing(reference)
    module = _run(path)
    if not hasattr(module, name):
        public = [known for known in vars(module) if not known.startswith("_")]
        raise InputError(f"{path}: defines no '{name}'. {nearest(name, public)}")
    return getattr(module, name)


def blame(error: BaseException) -> str | None:
    """The error with the user's file and line, or None if no file of theirs had a part in it."""
    kind = type(error).__name__
    if isinstance(error, SyntaxError) and error.filename in _user_files:
        return f"{error.filename}, line {error.lineno}: {kind}: {error.msg}"
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if frame.filename in _user_files:
            return f"{frame.filename}, line {frame.lineno}: {kind}: {error}"
    return None


@contextmanager
def blaming_user_files() -> Iterator[None]:
    try:
        yield
    except SelfdxError:
        raise
    except Exception as error:
        message = blame(error)
        if message is None:
            raise
        raise InputError(message) from error


def _existing(reference: str) -> tuple[Path, str]:
    parts = split_reference(reference)
    if parts is None:
        raise InputError(f"{reference}: write a file and a name in it, as in my_file.py:Name.")
    if not parts[0].is_file():
        raise InputError(f"{parts[0]}: no such file.")
    return parts


def _with_imports(path: Path) -> list[Path]:
    """List the file, and every file in its folder or below that it imports, directly or not."""
    files = [path]
    for file in files:
        for module in _imported_modules(file, path.parent):
            for candidate in (module.with_name(f"{module.name}.py"), module / "__init__.py"):
                if candidate not in files and candidate.is_file():
                    files.append(candidate)
    return files


def _imported_modules(file: Path, root: Path) -> Iterator[Path]:
    """Yield where each module that the file names would lie, and each package above it."""
    try:
        tree = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError):
        # Running the file reports the error, with its line.
        return
    for node in ast.walk(tree):
        folder = root
        match node:
            case ast.Import(names=aliases):
                names = [alias.name for alias in aliases]
            case ast.ImportFrom(module=module, names=aliases, level=level):
                names = [f"{module or ''}.{alias.name}" for alias in aliases]
                folder = file.parents[level - 1] if 0 < level <= len(file.parents) else root
            case ast.Call(args=[ast.Constant(value=str(name)), *_]) if "import" in ast.unparse(node.func):
                names = [name]
            case _:
                continue
        for name in names:
            parts = [part for part in name.split(".") if part.isidentifier()]
            for depth in range(1, len(parts) + 1):
                yield folder.joinpath(*parts[:depth])


def _prepare_imports(folder: Path, files: Sequence[Path]) -> None:
    """Make the next imports from `folder` give these files as they are now, as they would for a new script."""
    # An earlier user's folder may hold modules of the same names, so this one goes before it.
    earlier = [entry for entry in sys.path if entry in _user_folders]
    if str(folder) not in sys.path or str(folder) in earlier:
        others = [entry for entry in sys.path if entry not in earlier]
        sys.path[:] = dict.fromkeys([*others, str(folder), *earlier])
        _user_folders.add(str(folder))

    hashes = {str(file): file_hash(file) for file in files}
    if hashes.items() <= _user_files.items():
        return
    _user_files.update(hashes)
    names = {file.relative_to(folder).parts[0].removesuffix(".py") for file in files if file.is_relative_to(folder)}
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] in names and getattr(module, "__file__", None) in _user_files:
            del sys.modules[name]
    # Python's bytecode cache can miss an edit that is made within a second.
    for file in hashes:
        with suppress(OSError):
            Path(cache_from_source(file)).unlink()


def _run(path: Path) -> ModuleType:
    """Run each version of a file once."""
    files = _with_imports(path)
    name = f"selfdx_user_{digest(path, [file_hash(file) for file in files])}"
    if name in sys.modules:
        return sys.modules[name]
    _prepare_imports(path.parent, files[1:])
    _user_files[str(path)] = file_hash(path)
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    try:
        with blaming_user_files():
            exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
    except BaseException:
        del sys.modules[name]
        raise
    return module
