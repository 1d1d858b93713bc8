"""Random histories of the native keyed tables, checked against plain dictionaries.

This imports no TensorFlow, so that it also runs under the sanitizers:
python -m tests.tables.scenarios FIRST_SEED COUNT
"""

import sys
import threading
from collections import Counter

import numpy as np

from light._native import core
from tests.tables.snapshots import parse

FAMILIAR, RATE, EPSILON, BETAS = 2.0, 0.1, 0.01, (0.9, 0.99)
UNLIMITED = 2**31 - 1


class Plain:
    """One table, in which each decay and cap goes over all rows at once."""

    def __init__(self, dim, adam, min_count, max_rows):
        self.dim, self.adam, self.min_count, self.max_rows = dim, adam, min_count, max_rows
        self.rows, self.waiting, self.uses, self.met = {}, Counter(), Counter(), 0

    def pull(self, key, training):
        """The key's weights, or None if it counts as missing."""
        if key in self.rows:
            return self.rows[key][0]
        is_next = training and key >= 0 and self.waiting[key] + 1 >= self.min_count
        return np.zeros(self.dim) if is_next else None

    def push(self, times, gradients):
        for key, count in times.items():
            self.met += count
            if key not in self.rows:
                self.waiting[key] += count
                if self.waiting[key] < self.min_count:
                    continue
                count, self.rows[key] = self.waiting.pop(key), np.zeros((2 + self.adam, self.dim))
            self.uses[key] += count
            row, step = self.rows[key], gradients[key]
            if self.adam:
                row[1] = BETAS[1] * row[1] + (1 - BETAS[1]) * step**2
                step = row[2] = BETAS[0] * row[2] + (1 - BETAS[0]) * step
            else:
                row[1] += step**2
            row[0] -= RATE * step / (np.sqrt(row[1]) + EPSILON)
        if self.met >= 32 * self.max_rows:
            self.uses, self.met = Counter({key: n / 2 for key, n in self.uses.items()}), 0

    def evict_all_but(self, kept):
        """Equals draw lots, so the table under test says who lost."""
        gone = self.rows.keys() - kept
        assert kept <= self.rows.keys()
        if len(self.rows) <= self.max_rows:
            assert not gone
            return
        assert len(kept) == self.max_rows - self.max_rows // 16
        assert max(self.uses[key] for key in gone) <= min(self.uses[key] for key in kept) * 1.0001
        for key in gone:
            del self.rows[key], self.uses[key]

    def decay(self):
        for row in self.rows.values():
            row *= row[1].mean() / (row[1].mean() + FAMILIAR)

    def cap(self):
        for row in self.rows.values():
            row[1] = np.minimum(row[1], FAMILIAR)


def new_tables(configs, dim, adam=False):
    tables = core.KeyedTables([core.TableConfig(*config, 0) for config in configs], dim)
    tables.set_optimizer(2 + adam, FAMILIAR)
    return tables


def chunks_of(tables):
    tables.begin_snapshot()
    chunks = list(iter(tables.next_chunk, b""))
    tables.end_snapshot()
    return chunks


def push(tables, blocks, adam=False, threads=1):
    """Each block is its keys, times, gradients, sizes and rows found."""
    joined = [np.concatenate(part) for part in zip(*blocks, strict=True)]
    tables.push(*joined, 0, adam, [1, RATE, EPSILON, *BETAS], threads)


def train_on(tables, keys, dim, threads=1):
    _, distinct, times, _, *rest = tables.pull([(0, keys)], 0, threads)
    push(tables, [(distinct, times, np.repeat(distinct % 7 - 3.0, dim), *rest)], threads=threads)


def exported(tables, table):
    """By key, the weights that the export's formula finds."""
    pilots, rows = tables.hash_of(table)
    keys, weights = tables.keys(table, rows), tables.weights(table, rows).reshape(len(rows), -1)
    held = keys[keys >= 0]
    slots = (held ^ pilots[held % len(pilots)]) % len(rows)
    np.testing.assert_array_equal(keys[slots], held)
    assert not weights[keys < 0].any()
    return dict(zip(held.tolist(), weights[slots], strict=True))


def against_dictionaries(seed):
    random = np.random.default_rng(seed)
    dim, adam = int(random.choice([1, 5, 16, 19])), bool(random.integers(2))
    limits = [UNLIMITED, UNLIMITED, 1, 7, 100]
    configs = [(random.choice([1, 1, 2, 5]), random.choice(limits)) for _ in range(1 + seed % 3)]
    tables, plain = new_tables(configs, dim, adam), [Plain(dim, adam, *c) for c in configs]
    # The second half share their low bits, and missing ids are among them too.
    universe = np.r_[
        -1, 0, 2**63 - 2, random.integers(2**63 - 1, size=400), np.arange(1, 400) << 40
    ]
    random.shuffle(universe)

    def pull(training):
        sizes = random.choice([0, 1, 30, 200], random.integers(1, 4))
        columns = [
            (random.integers(len(plain)), universe[np.int64(len(universe) ** random.random(n)) - 1])
            for n in sizes
        ]
        places, keys, times, weights, sizes, found = tables.pull(
            columns, 0 if training else None, 2
        )
        weights = weights.reshape(-1, dim)
        assert keys[0] == -1 and not weights[0].any()
        for (table, column), own in zip(columns, places, strict=True):
            expected = [plain[table].pull(key, training) for key in column.tolist()]
            np.testing.assert_array_equal(own < 0, [row is None for row in expected])
            np.testing.assert_array_equal(keys[own[own >= 0]], column[own >= 0])
            rows = np.reshape([row for row in expected if row is not None], (-1, dim))
            np.testing.assert_allclose(weights[own[own >= 0]], rows, rtol=2e-3, atol=2e-5)
        found = random.permutation(found) if random.random() < 0.3 else found  # only guesses
        return columns, (keys, times, np.float32(random.normal(size=weights.shape)), sizes, found)

    for turn in range(25):
        pull(training=False)
        pulled = [pull(training=True) for _ in range(random.integers(1, 4))]  # one a worker
        push(tables, [block for _, block in pulled], adam, random.integers(1, 4))
        for number, table in enumerate(plain):
            met = [k for columns, _ in pulled for t, keys in columns if t == number for k in keys]
            sums = Counter()
            for _, (keys, _, gradients, sizes, _) in pulled:
                for at in range(sizes[:number].sum(), sizes[: number + 1].sum()):
                    sums[keys[at]] += gradients[at]
            table.push(Counter(int(key) for key in met if key >= 0), sums)
            found = exported(tables, number)
            table.evict_all_but(found.keys())
            for key, weights in found.items():
                assert np.abs(weights - table.rows[key][0]).max() < 1e-3
            assert tables.rows_and_bytes()[number][0] == len(table.rows)

        if random.random() < 0.2:  # a run decays in its epochs, and caps once it follows its log
            (tables.decay_rare_rows if turn < 15 else tables.cap_squares)()
            for table in plain:
                (table.decay if turn < 15 else table.cap)()
        if random.random() < 0.1:
            tables.begin_pass()
            for table in plain:
                table.waiting.clear()
        if random.random() < 0.2:
            chunks, tables = chunks_of(tables), new_tables(configs, dim, adam)
            for chunk in chunks:
                tables.load_chunk(chunk)


def under_threads(seed):
    """A snapshot is read, and ids are scored, while a table grows, changes and evicts."""
    random, dim = np.random.default_rng(seed), 64
    tables = new_tables([(1 + seed % 2, 150_000)], dim)
    universe = random.integers(2**63 - 1, size=400_000)
    for _ in range(3):
        train_on(
            tables, np.repeat(random.choice(universe, 50_000), random.integers(1, 3, 50_000)), dim
        )
    tables.decay_rare_rows()
    before, taken, done = parse(chunks_of(tables)), [], threading.Event()

    def read():
        done.wait(0.3)  # so that pushes fill the room for rows aside, and have to wait
        taken.extend(iter(tables.next_chunk, b""))
        tables.end_snapshot()

    def score():
        while not done.is_set():
            (places,), keys, *_ = tables.pull([(0, universe[:999])], None, 1)
            np.testing.assert_array_equal(keys[places[places >= 0]], universe[:999][places >= 0])

    tables.begin_snapshot()
    threads = [threading.Thread(target=work) for work in (read, score)]
    for thread in threads:
        thread.start()
    for _ in range(6):
        train_on(tables, random.choice(universe, 100_000), dim, threads=2)
    done.set()
    for thread in threads:
        thread.join()
    np.testing.assert_equal(parse(taken), before)
    assert not np.array_equal(parse(chunks_of(tables))[0]["key"], before[0]["key"])


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    for seed in range(first, first + count):
        against_dictionaries(seed)
    under_threads(first)
