"""From labelled scenes to fitted models: datasets, model families, folds and fine-tuning."""
