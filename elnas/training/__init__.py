"""Fitting a network: batches, teachers, distillation and resuming."""
