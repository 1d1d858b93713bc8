from itertools import count

from hypothesis import given
from hypothesis import strategies as st

from light.train.shards import Hand, batch_share, merged


def worker(rank, workers, positions, sizes):
    """Reads as the loop does. A position is the number of batches behind it."""
    hand = Hand.of(rank, workers, len(sizes))
    for shard in hand.shards:
        if positions[shard] is not None:
            for batch in range(positions[shard] + hand.turn, sizes[shard], hand.turns):
                positions[shard] = batch + 1
                yield shard, batch
            positions[shard] = None


@given(
    st.lists(st.integers(0, 12), min_size=1, max_size=5),
    st.lists(st.tuples(st.integers(1, 8), st.integers(1, 4)), max_size=5),
)
def test_every_batch_is_taken_once_however_often_the_team_changes(sizes, teams):
    positions, taken = [0] * len(sizes), []
    for workers, steps in [*teams, (2, None)]:
        views = [list(positions) for _ in range(workers)]
        readers = [worker(rank, workers, view, sizes) for rank, view in enumerate(views)]
        for _ in range(steps) if steps else count():
            if not (batches := [batch for reader in readers if (batch := next(reader, None))]):
                break
            taken += batches
        positions = merged(views)
    assert sorted(taken) == [(shard, n) for shard, size in enumerate(sizes) for n in range(size)]


def test_the_shares_add_up_to_the_batch():
    assert [batch_share(2048, rank, 3) for rank in range(3)] == [683, 683, 682]
    assert [batch_share(2, rank, 3) for rank in range(3)] == [1, 1, 1]
