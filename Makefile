PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)

RELEASED_PROTO := tests/stored/proto_fc12c78.binpb.gz
GENERATED := clients/python
TYPESCRIPT := clients/typescript
PROTOC = $(BIN)/python -m grpc_tools.protoc -Iproto --python_out=$(1) --grpc_python_out=$(1) \
	--mypy_out=quiet:$(1) --mypy_grpc_out=quiet:$(1) proto/driftloop/v1/*.proto
PROTOC_ES = $(BIN)/buf generate --template $(TYPESCRIPT)/buf.gen.yaml --output $(1)
REFERENCE = $(BIN)/buf build --output - | $(BIN)/python proto/reference.py

.PHONY: run test test-fast test-slow lint proto benchmark study-benchmark study-scaling agreement calibration \
	soak refusals large-files quick-start host-cost start-up install-benchmark \
	language-benchmark language-agreement sweep-calibration transplant-calibration loss-calibration \
	shared-cores reply-agreement feature-times check-benchmark measure-benchmark recorded-chains

run: .venv/installed
	$(BIN)/driftloop run $(ARGS)

test: lint build/llama-source
	$(BIN)/pytest --numprocesses 2 --dist loadgroup --ignore tests/slow -m "not slow"

# Scripted and tiny random models only, so nothing is downloaded.
test-fast: .venv/installed-dev $(TYPESCRIPT)/node_modules
	cd $(TYPESCRIPT) && npm run --silent build
	HF_HUB_OFFLINE=1 $(BIN)/pytest --numprocesses 2 --dist loadgroup --ignore tests/slow \
		--ignore tests/real_model --ignore tests/public_data -m "not slow and not thorough"

# The larger cases, then promptfoo and Ray on a network with nothing but loopback, and then the image.
test-slow: lint build/llama-source build/promptfoo
	$(BIN)/pytest --numprocesses 2 --dist loadgroup --ignore tests/slow -m slow
	$(BIN)/pytest tests/slow/test_go_and_java.py
	$(BIN)/pip install --quiet --constraint constraints.txt ray
	$(BIN)/driftloop serve --fetch-only
	PATH=$$PATH:$(CURDIR)/build/promptfoo/node_modules/.bin HF_HUB_OFFLINE=1 unshare --net sh -c \
		'ip link set lo up && pytest tests/slow/test_promptfoo.py tests/slow/test_ray*.py'
	$(BIN)/pytest tests/slow/test_image.py

lint: .venv/installed-dev $(TYPESCRIPT)/node_modules
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy clients/promptfoo/*.py docs/*.py proto/*.py hatch_build.py install.py
	$(BIN)/lint-imports --no-cache
	$(BIN)/buf lint
	$(BIN)/buf breaking --against $(RELEASED_PROTO)
	@rm -rf build/proto && mkdir -p build/proto
	$(call PROTOC,build/proto)
	diff -r -x __init__.py -x __pycache__ build/proto/driftloop/v1 $(GENERATED)/driftloop/v1
	$(call PROTOC_ES,build/proto)
	diff -r build/proto/src/gen $(TYPESCRIPT)/src/gen
	$(REFERENCE) | diff - docs/api.md
	$(BIN)/python docs/write_commands.py | diff - docs/commands.md
	cd $(TYPESCRIPT) && npm run --silent lint

proto: .venv/installed-dev $(TYPESCRIPT)/node_modules
	rm -f $(GENERATED)/driftloop/v1/*_pb2*
	$(call PROTOC,$(GENERATED))
	$(call PROTOC_ES,$(TYPESCRIPT))
	$(REFERENCE) > docs/api.md
	$(BIN)/python docs/write_commands.py > docs/commands.md
	$(BIN)/buf generate

benchmark: build/peers
	PYTHONPATH=$< $(BIN)/python benchmarks/sandbox_speed.py $(ARGS)

check-benchmark: build/peers
	PYTHONPATH=$< $(BIN)/python benchmarks/sandbox_samples.py $(ARGS)

study-benchmark: build/llama-server/bin/llama-server
	$(BIN)/python benchmarks/study_speed.py --llama-server $< $(ARGS)

host-cost: build/llama-server/bin/llama-server
	$(BIN)/python benchmarks/host_cost.py --llama-server $< $(ARGS)

reply-agreement: build/llama-server/bin/llama-server
	$(BIN)/python benchmarks/reply_agreement.py --llama-server $< $(ARGS)

feature-times: .venv/installed-dev
	PYTHONPATH=tests/support $(BIN)/python benchmarks/feature_times.py $(ARGS)

shared-cores: .venv/installed
	$(BIN)/python benchmarks/shared_cores.py $(ARGS)

quick-start: .venv/installed
	$(BIN)/python benchmarks/quick_start.py $(ARGS)

start-up: .venv/installed
	$(BIN)/python benchmarks/start_up.py $(ARGS)

install-benchmark:
	$(PYTHON) benchmarks/install_speed.py $(ARGS)

study-scaling: .venv/installed-dev
	$(BIN)/python benchmarks/study_scaling.py

soak: .venv/installed-dev
	PYTHONPATH=tests/support $(BIN)/python benchmarks/soak.py $(ARGS)
	PYTHONPATH=tests/support $(BIN)/python benchmarks/soak_runs.py $(ARGS)

measure-benchmark: .venv/installed-dev
	PYTHONPATH=tests/support $(BIN)/python benchmarks/measure_speed.py $(ARGS)

recorded-chains: .venv/installed
	$(BIN)/python benchmarks/recorded_chains.py $(ARGS)

refusals: .venv/installed-dev
	PYTHONPATH=tests/support $(BIN)/python benchmarks/limit_refusals.py

large-files: .venv/installed-dev
	PYTHONPATH=tests/support $(BIN)/python benchmarks/large_run_files.py

language-benchmark: build/peers
	PYTHONPATH=$< $(BIN)/python benchmarks/language_speed.py $(ARGS)

language-agreement: .venv/installed
	$(BIN)/python benchmarks/language_agreement.py $(ARGS)

agreement: build/peers
	PYTHONPATH=$< $(BIN)/python benchmarks/verdict_agreement.py $(ARGS)

calibration: .venv/installed-dev
	$(BIN)/python tests/support/calibration.py $(ARGS)

transplant-calibration: .venv/installed-dev
	$(BIN)/python tests/support/transplanting.py $(ARGS)

loss-calibration: .venv/installed-dev
	$(BIN)/python tests/support/loss_calibration.py $(ARGS)

sweep-calibration: .venv/installed-dev
	$(BIN)/python tests/support/sweep_calibration.py $(ARGS)

# The peers go without their dependencies, which are for generating samples, not for running them.
build/peers: | .venv/installed-dev
	$(BIN)/pip install --quiet --no-deps --target $@ evalplus==0.3.1 human-eval==1.0.3

# The same llama.cpp as ours, built for this CPU.
build/llama-server/bin/llama-server: | build/llama-source
	cmake -S build/llama-source/vendor/llama.cpp -B build/llama-server -DCMAKE_BUILD_TYPE=Release \
		-DLLAMA_USE_PREBUILT_UI=OFF -DLLAMA_OPENSSL=OFF
	cmake --build build/llama-server --target llama-server --parallel $$(nproc)

# The source of our llama.cpp. It has the vocabularies of Qwen2 and Llama 3, which tests use.
build/llama-source: | .venv/installed-dev
	mkdir -p $@.partial
	tar -xzf "$$($(BIN)/python hatch_build.py)" -C $@.partial --strip-components 1
	mv $@.partial $@

build/promptfoo:
	npm install --silent --no-audit --no-fund --prefix $@ promptfoo@0.126.0

$(TYPESCRIPT)/node_modules: $(TYPESCRIPT)/package-lock.json
	cd $(TYPESCRIPT) && npm ci --silent --no-audit --no-fund
	@touch $@

.venv/installed: pyproject.toml constraints.txt hatch_build.py
	@$(PYTHON) install.py
	@touch $@

.venv/installed-dev: .venv/installed
	@$(PYTHON) install.py --extras dev
	@touch $@
