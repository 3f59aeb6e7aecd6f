"""The Python API. Its names are used from the top package: `elnas.fit`, `elnas.load` and so on."""
