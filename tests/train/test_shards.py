from light.logs.shards import batch_share


def test_the_shares_add_up_to_the_batch():
    assert [batch_share(2048, rank, 3) for rank in range(3)] == [683, 683, 682]
    assert [batch_share(2, rank, 3) for rank in range(3)] == [1, 1, 1]
