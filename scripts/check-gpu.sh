#!/usr/bin/env bash
# Everything that needs a real GPU, in the active environment: the tests, and then the benchmarks.
# The tests need the train, test and cuda extras, and tensorly for Indian Pines.
cd "$(dirname "$0")/.." || exit
python -m pytest -q -m gpu
tests=$?
python -m benchmarks.cuda && python -m benchmarks.cuda_learning && exit "$tests"
