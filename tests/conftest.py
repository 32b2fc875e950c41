import pytest


@pytest.fixture
def small_blocks(monkeypatch):
    """Arrays of over 40,000 values count as large, and so are fitted on a sample and denoised in several blocks."""
    from pksvd_cli.volume import blocks, lazy, tiles

    monkeypatch.setattr(blocks, "MAX_WHOLE_VALUES", 40_000)
    monkeypatch.setattr(blocks, "MAX_WHOLE_PLANE", 40_000)
    monkeypatch.setattr(blocks, "SAMPLE_VALUES", 100_000)
    monkeypatch.setattr(tiles, "TILE_VALUES", 3 * 140**2)
    monkeypatch.setattr(lazy, "_PASS_VALUES", 20_000)
