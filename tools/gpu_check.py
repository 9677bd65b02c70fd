"""Braid's acceptance run under PyTorch, for a machine with one GPU or more. It has not yet run on a GPU."""

import sys

if __name__ == "__main__":
    sys.dont_write_bytecode = True  # Removing Braid's package must leave no file.
    from gpu_acceptance.command import main

    sys.exit(main())
