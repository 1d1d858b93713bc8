import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import light.data
from light.logs.shards import Pass, batch_share


def test_the_shares_add_up_to_the_batch():
    assert [batch_share(2048, rank, 3) for rank in range(3)] == [683, 683, 682]
    assert [batch_share(2, rank, 3) for rank in range(3)] == [1, 1, 1]


def test_a_pass_is_stored_readably_and_read_on_from_there(tmp_path):
    pq.write_table(pa.table({"x": np.arange(100.0)}), tmp_path / "log")

    def batches(start):
        specs, options = {"x": light.data.Number()}, {"shuffle_buffer": 30, "start": start}
        return list(light.data.read(tmp_path / "log", specs, 10, positions=True, **options))

    whole, current = batches(b""), Pass.unstarted(3)
    assert not current.has_begun
    current.advance(1, whole[3][light.data.POSITION].numpy())
    current.finish(2)
    first, second, third = json.loads(current.model_dump_json())["shards"]
    assert (first, third) == ("unstarted", "finished")
    assert (second["window"], second["streams"][0]["row"], second["used"]) == (1, 30, 10)

    starts = Pass.model_validate_json(current.model_dump_json()).starts(range(3))
    assert list(starts) == [0, 1]
    for start, rest in zip(starts.values(), (whole, whole[4:]), strict=True):
        np.testing.assert_array_equal([b["x"] for b in batches(start)], [b["x"] for b in rest])
