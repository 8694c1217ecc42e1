"""Patterns for the scripts that are written without spaces between words."""

import re

# Han and kana, whose words have few characters.
DENSE_RANGES = (
    *((0x3005, 0x3007), (0x3041, 0x30FA), (0x30FC, 0x30FF), (0x31F0, 0x31FF), (0x3400, 0x4DBF)),
    *((0x4E00, 0x9FFF), (0xF900, 0xFAFF), (0x20000, 0x2A6DF)),
)
# The same, and Thai, Lao, Tibetan, Myanmar and Khmer.
UNSPACED_RANGES = (*DENSE_RANGES, (0xE01, 0xE3A), (0xE40, 0x109F), (0x1780, 0x17FF))


def _run_of(ranges: tuple[tuple[int, int], ...]) -> re.Pattern[str]:
    return re.compile("[" + "".join(f"{chr(first)}-{chr(last)}" for first, last in ranges) + "]+")


DENSE = _run_of(DENSE_RANGES)
UNSPACED = _run_of(UNSPACED_RANGES)
