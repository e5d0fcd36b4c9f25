"""How the command line hands its `--setup` to the processes of a `ProcessPool`, which repeat it."""

SETUP_VARIABLE = "TPLQUEUE_SETUP"
