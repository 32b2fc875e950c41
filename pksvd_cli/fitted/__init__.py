"""Tables and weights as data. Each names the script under `training/` that makes it."""
