"""``python -m metricspace`` is the ``metricspace`` command."""

from metricspace.cli import main

if __name__ == "__main__":
    main()
