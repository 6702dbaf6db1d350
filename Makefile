PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
# The shell reads this from the environment, so a password in it is neither echoed nor parsed.
override VIDEO := $(value VIDEO)
export VIDEO
# The tests start Python hundreds of times, and import little of what is installed.
unexport PYTHONDONTWRITEBYTECODE
test: export PIP_COMPILE = 0

.PHONY: demo weights test lint test-all test-image-pins test-nano test-gpu soak benchmark models pins

demo: $(VENV)/.runtime
	-@$(BIN)/fracas fetch
	@$(BIN)/fracas demo $${VIDEO:+"$$VIDEO"}

# Side by side, since installs use one core and many tests wait for video to play.
test:
	$(MAKE) --no-print-directory --jobs 3 --output-sync lint test-all test-image-pins

weights: $(VENV)/.development
	$(BIN)/fracas fetch

lint: $(VENV)/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	shellcheck --external-sources .ci/run scripts/*.sh deploy/fracas deploy/*.sh deploy/*/*.sh

test-all: weights .venv-tools/bin/ntfy .venv-kubernetes/bin/kubectl
	OMP_NUM_THREADS=1 $(BIN)/pytest --quiet --numprocesses 3 --dist worksteal

# The runtime's tests on what the images hold: Python 3.10, numpy 1.26 and no torch.
# The long ones that are left out say nothing about the pins.
test-image-pins: .venv-image/.ready
	.venv-image/bin/pytest --quiet -p no:cacheprovider tests/runtime \
		-k "not (long_run or memory_does_not_grow or twice_the_capacity or footage)"

test-nano: $(VENV)/.development .venv-nano/.ready
	$(BIN)/pytest tests/nano/test_nano_software.py

# The slow tests, then MINUTES with kills and half as long without. The namespace is for a small
# disk to fill.
soak: weights
	OMP_NUM_THREADS=1 $(BIN)/pytest --quiet -m slow
	OMP_NUM_THREADS=1 unshare --map-root-user --mount $(BIN)/pytest --capture=no tests/soak/test_*.py

# On a Jetson with Fracas installed.
test-gpu:
	scripts/test-gpu.sh

benchmark: weights
	$(BIN)/python benchmarks/fps.py

# After training or a change to the export: the shipped graphs and the benchmark's baselines.
models: $(VENV)/.development
	for checkpoint in export/fracas_export/checkpoints/*.safetensors; do \
		$(BIN)/fracas export $$checkpoint \
			--out runtime/fracas/models/$$(basename $$checkpoint .safetensors).onnx || exit; \
	done
	$(BIN)/python benchmarks/paper_graphs.py

pins: $(VENV)/.development
	$(BIN)/uv pip compile pyproject.toml deploy/image/requirements.in --extra charts --extra onvif --quiet \
		--python-version 3.10 --universal --fork-strategy fewest --generate-hashes \
		--no-header --no-annotate --output-file deploy/image/requirements.txt

$(VENV)/.runtime: pyproject.toml scripts/system-packages.sh
	scripts/system-packages.sh runtime
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable ".[gstreamer,onvif]"
	touch $@

$(VENV)/.development: $(VENV)/.runtime
	scripts/system-packages.sh development
	$(BIN)/pip install --quiet --editable ".[charts,dev,gstreamer,onvif,openvino,train]" torch==2.13.0
	touch $@

.venv-image/.pinned: $(wildcard deploy/image/requirements*.txt) scripts/image-environment.sh | $(VENV)/.runtime
	scripts/image-environment.sh .venv-image
	touch $@

# Afterwards, since two editable installs at once would write the same files.
.venv-image/.ready: .venv-image/.pinned | $(VENV)/.development
	.venv-image/bin/pip install --quiet --no-deps --editable .
	touch $@

# Without micromamba, the tests that need these say that they were skipped.
.venv-tools/bin/ntfy:
	! command -v micromamba || micromamba create --yes --quiet --prefix $(CURDIR)/.venv-tools -c conda-forge ntfy

.venv-kubernetes/bin/kubectl: | .venv-tools/bin/ntfy
	! command -v micromamba || micromamba create --yes --quiet --prefix $(CURDIR)/.venv-kubernetes \
		-c conda-forge etcd kubernetes-client kubernetes-server

.venv-nano/.ready: deploy/image/requirements.txt scripts/nano-software.sh | $(VENV)/.development
	scripts/system-packages.sh nano
	PIP=$(BIN)/pip scripts/nano-software.sh $(CURDIR)/.venv-nano
	touch $@
