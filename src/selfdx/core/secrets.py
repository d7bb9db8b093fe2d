"""Keeps keys and passwords out of everything that a run stores.

A config names a secret as `${NAME}`. `expand` reads that environment variable at the moment when the value is used,
and `scrub` removes the value from any text that comes back. `hide_literals` is the one rule that finds a secret
which was written out. A variable may also hold an ordinary setting, which `plain_variables` tells from a secret.
"""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, TypeVar, cast

from selfdx.core.errors import InputError, refuse_if
from selfdx.core.records import digest

VARIABLE = re.compile(r"\$\{(\w+)\}")
# Shorter values are placeholders such as "none", which would be blanked out of ordinary words.
SHORTEST_SCRUBBED = 8
# People give these words as the key to a server that needs none. Blanking them out would garble its replies.
_WORDS_FOR_NO_KEY = ("anything", "something", "whatever", "placeholder", "password", "required", "optional")
Value = TypeVar("Value")

# A setting is judged by the last words of its name, which are first written in snake case.
_NAMES_A_SECRET = re.compile(
    r"(?:secrets?|pass(?:word|wd|phrase)s?|authori[sz]ation|cookies?|credentials?|bearer|jwt|token|(?:^|_)pwd"
    r"|(?:api|access|auth|secret|private|license|master|subscription|account)_?keys?|(?:api|access|auth)_tokens)$"
)
# These often name something harmless, as in `answer_key: label`, so the value decides.
_MAY_NAME_A_SECRET = re.compile(r"(?:^|_)(?:keys?|auth|authentication|pass|pat|sig|signature)$")
# The value also decides when such a word comes earlier, as in `api_key_backup`, but `api_key_env` only points to one.
_MENTIONS_A_SECRET = re.compile(
    r"(?:^|_)(?:secrets?|pass(?:word|wd|phrase)s?|pwd|(?:api|access)_?(?:keys?|token))_"
    r"(?!(?:.*_)?(?:env|var|variable|name|header|field|file|path|ur[il]|arn|region|type|version)$)"
)
# These words are so common that the value must look random.
_HINTS_AT_A_SECRET = re.compile(r"(?:^|_)(?:keys?|token|secret|auth(?:entication|ori[sz]ation)?|credentials?|jwt)_")
_LOOKS_RANDOM = re.compile(r"(?=.*?(?:(?=[A-Za-z]{0,15}\d)[A-Za-z0-9]{16}|[0-9a-f-]{36}))\w[\w+/=-]*")
# Tokens of a vocabulary, and keys that open nothing.
_HARMLESS_NAME = re.compile(
    r"(?:^|_)(?:(?:[be]os|eo[tm]|pad|unk|sep|cls|mask|stop|start|end|special|image|audio|video|think|thinking"
    r"|answer|yes|no|per)_token|(?:cache|idempotency|sort|partition|routing|public)_key)$"
)
# A placeholder, a special token or the name of a file is no secret, whatever its setting is called.
_PLACEHOLDER = re.compile(r"(?i)|none|null|empty|true|false|<[^<>]*>|\[[^\[\]]*\]|\S+\.(?:json|pem|txt)")
_ORDINARY_TEXT = re.compile(r"(?s).{0,7}|[A-Za-z]{1,15}(?:[_.][A-Za-z]{1,15}|\[\d+\]|\.\d+)*|.* .*|[~.]?/.*")

# These are secrets under any name: the keys of well-known services, and the password in a URL.
_SECRET_BY_SHAPE = [
    re.compile(pattern)
    for pattern in (
        r"(?<![A-Za-z0-9])(?P<value>(?:sk|hf|gsk|xai|pplx|nvapi|r8|gh[opsu]|github_pat|glpat|xox[abp]|wandb_v1)[-_]"
        r"[\w-]{0,40}?(?=[a-z]{0,40}[A-Z0-9])[A-Za-z0-9]{16}[\w-]*)",
        r"\b(?P<value>AIza[\w-]{30,}|A[KS]IA[A-Z0-9]{16}|eyJ[\w-]{10,}\.[\w-]{10,}\.[\w-]*)",
        r"(?s)(?P<value>-----BEGIN [A-Z ]*PRIVATE KEY-----.*)",
        r"(?:\bBearer (?=\S{0,200}\d)|(?i:authorization): *\w+ )(?P<value>[\w+/=.~-]{8,})",
        r"://[^/\s:@]*:(?P<value>[^/\s]+)@",
        r"https?://(?P<value>[^/\s:@]{16,})@",
        r"[?&](?:key|code|sig|signature|auth)=(?P<value>[^&#\s]+)",
    )
]
# A setting inside a text: `name=value`, `--name value`, `"name": "value"` or `x-name: value`.
_SETTING_IN_TEXT = [
    re.compile(pattern)
    for pattern in (
        r"""(?<![\w-])(?P<name>[\w-]+)=(?=["']?(?P<value>[^\s"'&;,]+))""",
        r"""(?<![\w-])--(?P<name>[\w-]+) +(?=["']?(?P<value>[^\s"'-][^\s"']*))""",
        r"""["'](?P<name>[\w-]+)["']: *(?=["'](?P<value>[^"']+))""",
        r"""(?<![\w-])(?P<name>[A-Za-z]+[-_][\w-]+): *(?=(?P<value>[^\s"',]+))""",
    )
]

# The value of every variable that this process has read, and those of them that are secret.
_known_values: set[str] = set()
_known_secrets: set[str] = set()


def expand(value: Value, *, must_be_set: bool = True) -> Value:
    """Replace each `${NAME}` in a text, or in the texts of a list or dictionary, with that environment variable.

    Args:
        value: A setting as the config has it.
        must_be_set: If false, a variable that is not set stays as it is written. One whose name is in lower case always
            does, since it may be a field of the user's own template.
    """
    for name, plain in plain_variables(value).items():
        remember(_value_of(name), is_secret=plain != _value_of(name))

    def read(variable: re.Match[str]) -> str:
        name = variable[1]
        if not _value_of(name) and must_be_set and not name.islower():
            raise InputError(f"The config uses ${{{name}}}, so set {name} in the environment.")
        return _value_of(name) or variable[0]

    return _substitute(value, read)


def plain_variables(settings: object) -> dict[str, str]:
    """Give the value of each variable in the settings, less whatever is secret by its name, its place or its shape."""
    plain = {}
    for name in sorted(set(VARIABLE.findall(str(settings)))):
        value = _value_of(name)
        # The others are left out, so that the answer does not depend on which of them are set.
        alone = _substitute(settings, partial(_value_if_named, name))
        # A variable's own name is judged as strictly as a header's.
        for secret in hide_literals([{"headers": {name: value}}, alone])[1]:
            value = "" if value in secret.value else value.replace(secret.value, "")
        plain[name] = "" if _LOOKS_RANDOM.fullmatch(value) else value
    return plain


def _value_of(name: str) -> str:
    return os.environ.get(name, "").strip()


def _value_if_named(name: str, variable: re.Match[str]) -> str:
    return _value_of(name) if variable[1] == name else ""


def _substitute(value: Value, read: Callable[[re.Match[str]], str]) -> Value:
    if isinstance(value, str):
        return cast(Value, VARIABLE.sub(read, value))
    if isinstance(value, dict):
        return cast(Value, {name: _substitute(item, read) for name, item in value.items()})
    if isinstance(value, list | tuple):
        return cast(Value, type(value)(_substitute(item, read) for item in value))
    return value


def remember(value: str, *, is_secret: bool = True) -> None:
    """Have `scrub` remove this value from now on."""
    if len(value) >= SHORTEST_SCRUBBED and value.lower() not in _WORDS_FOR_NO_KEY:
        _known_values.add(value)
        if is_secret:
            _known_secrets.add(value)


def scrub(text: str, *, only_secrets: bool = False) -> str:
    """Replace each value that this process has read with `[key]`. A reply keeps those that are ordinary words."""
    values = frozenset(_known_secrets if only_secrets else _known_values)
    return _pattern_of(values).sub("[key]", text) if values else text


@cache
def _pattern_of(secrets: frozenset[str]) -> re.Pattern[str]:
    """Match each secret as it is, or with any of its characters escaped for JSON or a URL."""
    patterns = []
    for secret in sorted(secrets, key=len, reverse=True):
        pattern = ""
        for character in secret:
            plain = re.escape(character)
            # JSON that is quoted inside JSON has up to three backslashes where it had one.
            in_json = rf"\\{{1,3}}(?:{plain}|u{ord(character):04x})"
            pattern += f"(?:{plain}|{in_json}|%{ord(character):02x})"
        patterns.append(pattern)
    return re.compile("|".join(patterns), re.IGNORECASE)


@dataclass(frozen=True)
class LiteralSecret:
    """A secret that is written out in a config. `place` is its setting, such as `engine.extra_body.api_key`."""

    place: str
    value: str


def refuse_literals(settings: object, source: object) -> None:
    """Refuse a config that has a secret written out, naming the setting but never the value."""
    places = dict.fromkeys(secret.place for secret in hide_literals(settings)[1])
    advice = "looks like a secret, and the config is stored. Put it in an environment variable, and write ${NAME} here."
    refuse_if([f"{place}: {advice}" for place in places], source)


def move_literals_to_environment(settings: Value) -> Value:
    """Swap each literal secret for a variable of this process, so that a run folder that holds one still opens."""
    hidden, secrets = hide_literals(settings)
    for secret in secrets:
        os.environ[variable_for(secret.value)] = secret.value
        remember(secret.value)
    return hidden


def variable_for(secret: str) -> str:
    """Name the variable that stands in for a literal secret. Different secrets get different names."""
    return f"SELFDX_KEY_{digest(secret)[:6].upper()}"


def hide_literals(settings: Value) -> tuple[Value, list[LiteralSecret]]:
    """Return a copy of the settings with a variable in place of each literal secret, and the secrets that it found."""
    found: list[LiteralSecret] = []

    def hide(secret: str, place: str) -> str:
        found.append(LiteralSecret(place, secret))
        return f"${{{variable_for(secret)}}}"

    def visit(value: Any, name: str, place: str) -> Any:
        if isinstance(value, dict):
            copy = {}
            for key, item in value.items():
                # With no space after its colon, YAML takes `api_key:abc` for one key.
                safe_key = visit(key, "", place)
                copy[safe_key] = visit(item, _name_within(name, str(key)), f"{place}.{safe_key}".lstrip("."))
            return copy
        if isinstance(value, list | tuple):
            items = []
            option = ""
            for item in value:
                # On a command line, the values that follow an option go by its name.
                is_option = isinstance(item, str) and item.startswith("-")
                items.append(visit(item, "" if is_option else option or name, place))
                if is_option:
                    option = item if re.fullmatch(r"[\w-]+", item) else ""
                elif not _snake_case(option).endswith("api_key"):
                    option = ""
            return items
        if type(value) is int and not _snake_case(name).endswith(("token", "tokens")) and _is_secret(name, str(value)):
            return hide(str(value), place)
        if not isinstance(value, str):
            return value
        if _is_secret(name, value):
            # The word before a token is no part of the secret, and the user's own variable will not hold it.
            scheme = "Bearer " if value.startswith("Bearer ") else ""
            return scheme + hide(value.removeprefix(scheme), place)
        for secret in _secrets_in_text(value):
            if secret in value:
                value = value.replace(secret, hide(secret, place))
        return value

    return visit(settings, "", ""), found


def _name_within(section: str, key: str) -> str:
    """Give the name by which to judge a value, which also depends on the section that it is in."""
    if section in ("headers", "query") and (key == "code" or _MAY_NAME_A_SECRET.search(_snake_case(key))):
        return key if _HARMLESS_NAME.search(_snake_case(key)) else "secret"
    holds_secrets = _NAMES_A_SECRET.search(_snake_case(section)) or _MAY_NAME_A_SECRET.search(_snake_case(section))
    if holds_secrets and not _NAMES_A_SECRET.search(_snake_case(key)) and not key.endswith(("env", "url", "region")):
        return "key"
    return key


def _is_secret(name: str, value: str) -> bool:
    name = _snake_case(name)
    if VARIABLE.search(value) or _PLACEHOLDER.fullmatch(value.strip()) or _HARMLESS_NAME.search(name):
        return False
    if _NAMES_A_SECRET.search(name):
        return True
    if _MAY_NAME_A_SECRET.search(name) or _MENTIONS_A_SECRET.search(name):
        return not _ORDINARY_TEXT.fullmatch(value)
    return bool(_HINTS_AT_A_SECRET.search(name) and _LOOKS_RANDOM.fullmatch(value))


def _secrets_in_text(text: str) -> list[str]:
    secrets = []
    for pattern in _SECRET_BY_SHAPE:
        secrets += [match["value"] for match in pattern.finditer(text) if not VARIABLE.search(match["value"])]
    for pattern in _SETTING_IN_TEXT:
        secrets += [match["value"] for match in pattern.finditer(text) if _is_secret(match["name"], match["value"])]
    return secrets


def _snake_case(name: str) -> str:
    """Write `X-Api-Key`, `apiKey2` and `api_key_value` alike, as far as their ends go."""
    words = re.findall(r"[a-z]+|[A-Z][a-z]+|[A-Z]+(?![a-z])", name)
    return "_".join(words).lower().removesuffix("_value")
