"""Two gated tests. The gate keeps the second from any machine that could not survive it."""

import pytest


def copy_survives(size: int) -> bool:
    """Put your framework's copy here."""
    source = bytes(range(256)) * (size // 256)
    return bytearray(source) == source


@pytest.mark.gpumem("alloc>=4M", "copy>=4M")
def test_small_copy() -> None:
    assert copy_survives(4 << 20)


@pytest.mark.gpumem("alloc>=8G", "copy>=8G")
def test_copy_past_4_gib() -> None:
    assert copy_survives(8 << 30)
