PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet

NATIVE := elnas/runtime/backends/native
ENGINE := $(NATIVE)/_engine.abi3.so
HEADERS := $(wildcard $(NATIVE)/c/*.h)
KERNELS := $(filter-out %/module.c,$(wildcard $(NATIVE)/c/*.c))
C_FILES := $(wildcard $(NATIVE)/c/*.[ch]) tests/native/driver.c
CUDA_FILES := $(wildcard elnas/runtime/backends/cuda/kernels/*.cuh tests/cuda/warp.*)
STRICT := -std=gnu11 -Wall -Wextra -Wshadow -Wvla -Wstrict-prototypes -Werror -I$(NATIVE)/c \
	-ffp-contract=fast -fno-math-errno
SANITISE := -O1 -g1 -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all
ARM_CC ?= aarch64-linux-gnu-gcc

.PHONY: demo engine drivers test lint clean

$(VENV)/.train: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(PIP) "$$(grep '^torch==' constraints.txt)"
	$(PIP) -c constraints.txt -e ".[train]"
	touch $@

$(VENV)/.dev: $(VENV)/.train
	$(PIP) -c constraints.txt -e ".[dev]"
	touch $@

demo: $(VENV)/.train
	$(BIN)/elnas data indian-pines demo/data --overwrite
	$(BIN)/elnas run demo/data/scene.npy demo/data/labels.npy -o demo --overwrite \
		--class-names demo/data/classes.csv --protocol random --train 3% --val 3% --radius 4

# The editable install has built the engine once. This builds it again when its sources change.
engine: $(ENGINE)

$(ENGINE): $(wildcard $(NATIVE)/c/*) setup.py | $(VENV)/.dev
	ELNAS_REQUIRE_ENGINE=1 $(BIN)/python setup.py --quiet build_ext --inplace --force

# Builds of the engine that the tests run in another process: with sanitisers, with AVX-512's
# vector width on any CPU, and for NEON. The last needs gcc-aarch64-linux-gnu and qemu-user-static.
drivers: build/drivers/sanitised build/drivers/wide build/drivers/neon

build/drivers/%.o: $(NATIVE)/c/%.c $(HEADERS)
	@mkdir -p $(@D)
	$(CC) $(STRICT) $(SANITISE) -c $< -o $@

build/drivers/wide.o: $(NATIVE)/c/portable.c $(HEADERS)
	@mkdir -p $(@D)
	$(CC) $(STRICT) $(SANITISE) -Wno-psabi -DLANES=16 -DVECTORS=4 -c $< -o $@

OBJECTS := $(addprefix build/drivers/,engine.o avx2.o avx512.o)
build/drivers/sanitised: tests/native/driver.c $(OBJECTS) build/drivers/portable.o
build/drivers/wide: tests/native/driver.c $(OBJECTS) build/drivers/wide.o
build/drivers/sanitised build/drivers/wide:
	$(CC) $(STRICT) $(SANITISE) $^ -o $@

build/drivers/neon: tests/native/driver.c $(KERNELS) $(HEADERS)
	@mkdir -p $(@D)
	$(ARM_CC) $(STRICT) -O3 -static $(filter %.c,$^) -o $@

test: $(VENV)/.dev $(ENGINE)
	$(BIN)/python -m pytest -q -n auto --dist loadfile

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/hadolint docker/*.Dockerfile
	$(BIN)/clang-format --dry-run --Werror $(C_FILES) $(CUDA_FILES)
	$(CC) $(STRICT) -fanalyzer -c -o /dev/null $(NATIVE)/c/module.c \
		-isystem "$$($(BIN)/python -c 'import sysconfig; print(sysconfig.get_path("include"))')"

clean:
	rm -rf $(VENV) demo build dist $(ENGINE)
