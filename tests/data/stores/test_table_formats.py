import deltalake
import pyarrow as pa
import pytest

from light.data import list_files
from light.errors import InputError
from tests.data.logs import indices, write_table


def rows(numbers):
    return pa.table({"i": numbers, "site": [["a b", "c/é"][i % 2] for i in numbers]})


@pytest.fixture
def table(tmp_path):
    """Its folder holds each row twice or more."""
    folder = tmp_path / "table"
    deltalake.write_deltalake(folder, rows(range(100, 120)), partition_by=["site"])
    deltalake.write_deltalake(folder, rows(range(10)), mode="overwrite")
    deltalake.write_deltalake(folder, rows(range(10, 15)), mode="append")
    deltalake.DeltaTable(folder).delete("i = 3")
    return folder


LIVE = [i for i in range(15) if i != 3]


def test_delta_in_every_store(table, store):
    for path in filter(lambda path: path.is_file(), table.rglob("*")):
        store.write(f"delta/{path.relative_to(table)}", path.read_bytes())
    assert sorted(indices(f"{store.url}/delta")) == LIVE
    assert sorted(indices(f"{store.url}/delta/site=a*")) == [i for i in LIVE if i % 2 == 0]


def test_each_way_to_name_a_delta_table(table):
    for files in table.parent, table / "**/*.parquet", sorted(table.glob("*/*.parquet")):
        assert sorted(indices(files)) == LIVE
    assert sorted(indices(table / "site=a%20b")) == [i for i in LIVE if i % 2 == 0]


def test_a_lost_file_of_a_delta_table_is_no_shorter_log(table):
    lost = list_files(table)[0].url
    (table / lost).unlink()
    with pytest.raises(InputError, match="in the log of its Delta table, but is gone"):
        list_files(table)


def test_deleted_rows_that_are_still_in_their_file(table):
    log = sorted((table / "_delta_log").glob("*.json"))
    vector = '"deletionVector":{"storageType":"u","pathOrInlineDv":"ab^-aqEH.-t@S}K{vb[*k^",'
    vector += '"offset":4,"sizeInBytes":40,"cardinality":1},'
    for path in log:
        path.write_text(
            path.read_text()
            .replace(
                '"minReaderVersion":1', '"minReaderVersion":3,"readerFeatures":["deletionVectors"]'
            )
            .replace(
                '"minWriterVersion":2', '"minWriterVersion":7,"writerFeatures":["deletionVectors"]'
            )
        )
    assert sorted(indices(table)) == LIVE
    log[-1].write_text(log[-1].read_text().replace('{"add":{', '{"add":{' + vector))
    with pytest.raises(InputError, match="Delta table with deletion vectors"):
        list_files(table)


@pytest.mark.parametrize(
    ("trace", "name"),
    [
        ("metadata/00001-a.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("manifest/manifest-list-1", "Paimon"),
    ],
)
@pytest.mark.parametrize("pattern", ["", "/data", "/data/day=1/*", "/data/day=1/part-0"])
def test_other_table_formats_are_refused_by_name(store, trace, name, pattern):
    store.write(f"{name}/{trace}", b"{}")
    store.write(f"{name}/data/day=1/part-0", b"PAR1")
    with pytest.raises(InputError, match=f"{name} is a table in {name} format"):
        list_files(f"{store.url}/{name}{pattern}")


def test_hive_acid_is_refused(tmp_path):
    write_table(tmp_path / "delta_0000001_0000001_0000/bucket_00000", {"i": [0]}, "orc")
    with pytest.raises(InputError, match="Hive ACID"):
        list_files(tmp_path)
