"""Tables whose own log says which of the files in their folder count."""

import re
from collections.abc import Iterable
from urllib.parse import parse_qsl, unquote

import pyarrow as pa

from light.data.stores.urls import Store
from light.errors import InputError

DELTA = "Delta"
_TRACES = {
    DELTA: r"_delta_log",
    "Hudi": r"\.hoodie",
    "Iceberg": r"metadata/[^/]*metadata\.json(\.gz)?",
    "Paimon": r"manifest/manifest-list-[^/]*",
    "Hive ACID": r"(delete_)?delta_\d{7,}_\d{7,}(_\w+)?",
}
_TRACE = re.compile(
    "/(?:{})(?:/|$)".format("|".join(f"(?P<t{i}>{p})" for i, p in enumerate(_TRACES.values())))
)
LOG_FOLDERS = ("_delta_log", ".hoodie", "metadata", "manifest")
"""The folders beside a table's data in which `tables_in` can find a trace of it."""


def tables_in(paths: Iterable[str]) -> dict[str, str]:
    """The format of each table, by its folder, that one of these paths is a trace of."""
    traces = filter(None, map(_TRACE.search, paths))
    names = list(_TRACES)
    return {found.string[: found.start()]: names[int(str(found.lastgroup)[1:])] for found in traces}


def live_files(store: Store, folder: str, format: str) -> set[str]:
    """The paths of the files that make up the table as it is now."""
    url = store.url(folder)
    if format != DELTA:
        raise InputError(
            f"{url} is a table in {format} format, which Light does not read: its folder also "
            "holds rows that were deleted or replaced. Export it to Parquet or Delta."
        )
    import deltalake  # takes a tenth of a second

    try:
        table = deltalake.DeltaTable(url.partition("?")[0], storage_options=_options(store))
        files, metadata = pa.table(table.get_add_actions()), table.metadata()
    except (deltalake.exceptions.DeltaError, OSError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{url}: the log of this Delta table cannot be read ({cause}).") from error
    paths = [unquote(path) for path in files["path"].to_pylist()]
    features = {
        "deletion vectors": "deletion_vector" in files.column_names
        and files["deletion_vector"].null_count < len(files),
        "column mapping": metadata.configuration.get("delta.columnMapping.mode", "none") != "none",
        "files outside its folder": any("://" in path or path[0] == "/" for path in paths),
        "partitions that are not folders": any(
            f"/{name}=" not in f"/{unquote(path)}"
            for name in metadata.partition_columns
            for path in paths
        ),
    }
    if used := [name for name, is_used in features.items() if is_used]:
        raise InputError(
            f"{url} is a Delta table with {used[0]}, which Light does not read. "
            "Write a copy of it without, or export it to Parquet."
        )
    return {f"{folder}/{path}" for path in paths}


def _options(store: Store) -> dict[str, str]:
    """What a URL says of its S3 endpoint, in deltalake's words. It reads the environment itself."""
    if store.scheme != "s3":
        return {}
    given = dict(parse_qsl(store.options[1:]))
    options = {"aws_allow_http": "true"}  # only an endpoint that says so is reached that way
    if endpoint := given.get("endpoint_override"):
        scheme = "" if "://" in endpoint else f"{given.get('scheme', 'https')}://"
        options["aws_endpoint_url"] = scheme + endpoint
    return options | ({"aws_region": given["region"]} if "region" in given else {})
