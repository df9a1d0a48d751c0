"""Seeded strings for the tests."""

ALPHABETS = ("ab", "ACGT", "abcdefghij", "a\0é\u0301ā中😀\U00010061\ud800\udc00")
CHINESE = "".join(map(chr, range(0x4E00, 0x4E00 + 128 * 40, 16)))


def random_string(rng, letters, length):
    return "".join(letters[place] for place in rng.integers(len(letters), size=length))


def mutated(rng, text, letters, edits):
    """Insert, delete, substitute and transpose, in runs and across gaps."""
    for _ in range(edits):
        place, kind = rng.integers(len(text) + 1), rng.integers(6)
        head, tail = text[:place], text[place:]
        new = random_string(rng, letters, rng.integers(1, 3))
        tails = (
            new + tail,
            tail[len(new) :],
            new + tail[len(new) :],
            tail[1:2] + tail[:1] + tail[2:],
            tail[1:2] + new + tail[:1] + tail[2:],
            tail[2:3] + tail[:1] + tail[3:],
        )
        text = head + tails[kind]
    return text


def family(rng, letters, length, count):
    """Relatives of one string, near and far, with shifted and unrelated ones among them."""
    ancestor = random_string(rng, letters, length)
    strings = [ancestor, ""]
    while len(strings) < count:
        shift = rng.integers(length // 3 + 1)
        strings += [
            mutated(rng, ancestor, letters, rng.integers(4)),
            mutated(rng, ancestor, letters, rng.integers(length // 4 + 2)),
            mutated(rng, ancestor[shift:] + random_string(rng, letters, shift), letters, 3),
            random_string(rng, letters, rng.integers(length + 9)),
        ]
    return strings[:count]
