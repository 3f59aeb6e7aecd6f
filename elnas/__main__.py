"""`python -m elnas`."""

from elnas.cli.main import main

if __name__ == "__main__":
    main()
