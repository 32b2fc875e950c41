"""The command line: one module per command. The only user of click and tqdm."""
