"""Damages bytes at random."""


def mutate(rng, data):
    data = bytearray(data)
    for _ in range(rng.choice([0, 1, 1, 1, 2, 5])):
        at, how = rng.randrange(len(data) + 1), rng.randrange(5)
        if how == 0:
            data[at : at + rng.randrange(1, 9)] = b""
        elif how == 1:
            data[at:at] = rng.choice([rng.randbytes(3), data[: rng.randrange(40)], b"\xff" * 11])
        elif at < len(data):
            data[at] = (
                rng.choice(b"\0\x08\x0a\x0d\x12\x1a\x7f\x80\xff"),
                data[at] ^ 1 << rng.randrange(8),
                data[at] - 1 & 255,
            )[how - 2]
    return bytes(data)
