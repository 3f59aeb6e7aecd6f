"""From stored values to a model's input: calibration, conversion and band matching."""
