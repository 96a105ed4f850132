"""The `mixwell` command's process."""

import gc
import os


def main() -> None:
    # The chains use the cores. Idle BLAS threads would spin on them as NumPy is imported.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects and little garbage, and at the end nothing needs collecting.
    gc.set_threshold(200_000)
    from mixwell.cli import app

    try:
        app(prog_name="mixwell")
    finally:
        gc.freeze()


if __name__ == "__main__":
    main()
