"""The names of the presets, for a command line that must not load NumPy to show its help."""

PRESET_NAMES = ("fast", "balanced", "best", "paper")
DEFAULT_PRESET = "balanced"
