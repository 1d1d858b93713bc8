"""Reads and writes job files, and turns mistakes in them into plain messages."""

import glob
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, ClassVar

import yaml
from pydantic import ValidationError

from light.errors import InputError, suggestion
from light.job.schema import Data, Feature, Follow, Job, Model, Train

MAX_BYTES = 1 << 20
SPLITS = ("train", "valid", "eval")

Overrides = Mapping[str, Mapping[str, Any]]


class _Loader(yaml.SafeLoader):
    """Leaves scalars as text for the schema to convert, so a column may be named `on` or `007`."""

    yaml_implicit_resolvers: ClassVar = {  # type: ignore[misc]
        first: [entry for entry in entries if entry[0].endswith((":null", ":merge"))]
        for first, entries in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(
                    None, None, f'"{key.value}" is given twice', key.start_mark
                )
            seen.add(str(key.value))
        super().flatten_mapping(node)
        # Keeping only the winning entries stops merges of merges from growing exponentially.
        node.value = list({str(key.value): (key, value) for key, value in node.value}.values())


def load(
    path: str | os.PathLike[str], overrides: Overrides | None = None, ignore: Iterable[str] = ()
) -> Job:
    """Reads a job file, less the features in `ignore`.

    `overrides`, such as `{"train": {"epochs": 3}}`, win over the file.
    """
    path = Path(path)
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise InputError(f"{path} is over {MAX_BYTES >> 20} MB, which no job file is.")
        fields = yaml.load(content, _Loader)
    except OSError as error:
        raise InputError(f"Cannot read the job file {path}: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = str(error.problem).replace("'\\t' that cannot start any token", "tab; use spaces")
        if "\N{NO-BREAK SPACE}".encode() in content:
            problem += ". The file has no-break spaces, which YAML does not take for spaces"
        raise InputError(f"{path}{line}: {problem}.") from None
    except yaml.YAMLError:
        raise InputError(f"{path} is not YAML text in UTF-8.") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply.") from None
    if not isinstance(fields, dict):
        raise InputError(f"{path} is not a job: it needs the sections data and features.")

    if isinstance(data := fields.get("data"), dict):
        for split in SPLITS:
            if isinstance(data.get(split), str | list):
                data[split] = absolute(data[split], path.parent)
    if isinstance(features := fields.get("features"), dict):
        for name in dict.fromkeys(ignore):
            if name not in features:
                hint = suggestion(name, map(str, features))
                raise InputError(f'{path} has no feature "{name}" to leave out. {hint}')
            del features[name]
    return validate(fields, overrides, source=str(path))


def validate(
    fields: Mapping[str, Any], overrides: Overrides | None = None, source: str = "The job"
) -> Job:
    """Builds a job from plain values, or raises an `InputError` that lists its mistakes."""
    fields = {section: values for section, values in fields.items() if values is not None}
    for section, values in (overrides or {}).items():
        if isinstance(fields.setdefault(section, {}), dict):
            fields[section] = {**fields[section], **values}
    try:
        return Job.model_validate(fields)
    except ValidationError as error:
        mistakes = error.errors(include_url=False)
        # A misspelt key also shows as a missing one; the misspelling is the news.
        mistakes = [m for m in mistakes if m["type"] == "extra_forbidden"] or mistakes
        raise InputError("\n".join(f"{source}: {_describe(m)}" for m in mistakes[:10])) from None


def dump(job: Job) -> str:
    """The job as the text of a job file, with one line for each feature."""
    fields = job.model_dump(exclude_none=True)
    for split in SPLITS:
        if len(fields["data"].get(split, ())) == 1:
            fields["data"][split] = fields["data"][split][0]
    return yaml.safe_dump(
        fields, sort_keys=False, default_flow_style=None, width=100, allow_unicode=True
    )


def absolute(paths: Any, folder: Path) -> Any:
    """Anchors a relative path or pattern, or each in a list, at `folder`. URLs stay as they are."""

    def anchor(path: Any) -> Any:
        if not isinstance(path, str) or not path or "://" in path:
            return path
        path, base = os.path.expanduser(path), str(folder.resolve())
        return os.path.normpath(
            os.path.join(glob.escape(base) if glob.has_magic(path) else base, path)
        )

    return [anchor(path) for path in paths] if isinstance(paths, list) else anchor(paths)


def _describe(mistake: Mapping[str, Any]) -> str:
    place = [str(part) for part in mistake["loc"]]
    key = ".".join(place)
    match mistake["type"]:
        case "extra_forbidden":
            sections = {"data": Data, "features": Feature, "model": Model, "train": Train}
            sections["follow"] = Follow
            section: Any = sections[place[0]] if len(place) > 1 else Job
            for name, other in sections.items():
                if place[-1] in other.model_fields and other is not Feature:  # type: ignore[attr-defined]
                    return f'unknown key {key}. Did you mean "{name}.{place[-1]}"?'
            return f"unknown key {key}. {suggestion(place[-1], section.model_fields)}"
        case "missing":
            return f"{key} is missing."
        case "value_error":
            return f"{key}{': ' * bool(key)}{mistake['ctx']['error']}."
        case "model_type" | "dict_type":
            return f"{key} should hold keys and values."
        case "less_than_equal" if key == "version":
            return "it was written for a newer Light. Upgrade light-tf."
    value = mistake["input"]
    found = f' is "{value}", but it' if isinstance(value, str | int | float) else ""
    return f"{key}{found} {mistake['msg'].split(' ', 1)[1]}."
