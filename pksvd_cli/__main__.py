"""`python -m pksvd_cli` is the `pksvd` command."""

from pksvd_cli.cli.main import main

main()
