"""``python -m cheetah_core.cli``, which also runs from a wheel on ``PYTHONPATH``."""

from ._main import main

if __name__ == "__main__":
    main()
