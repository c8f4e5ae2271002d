# Each target installs what it needs. docs/testing.md describes them.
PYTHON ?= python3
VENV ?= .venv
VERSIONS ?= 3.11 3.12 3.13 3.14 3.15
TORCH_RELEASES ?= 2.9 2.10 2.11 2.12 2.13 2.14
WERROR ?= $(if $(CI),ON,OFF)
PYTEST_FLAGS ?= -q --numprocesses auto --dist worksteal
FUZZ_SECONDS ?= 600

BIN := $(abspath $(VENV))/bin
JOBS := $(shell nproc)
SANITIZED := build/sanitize
FUZZED := build/libfuzzer
FUZZ_TARGETS = $(patsubst tests/libfuzzer/%_target.c,fuzz-%,$(wildcard tests/libfuzzer/*_target.c))
C_FILES = $(shell find vm translator debugger python samples tests -name '*.[ch]' 2>/dev/null)
# The adapters, and the other parts that use what is private to torch.
TORCH_TESTS := adapters native front/test_watch.py debugger/check debugger/commands/test_retry.py \
	debugger/cli/test_reduce.py translator/backends/test_backend_autograd.py
CLANG_FORMAT = $(shell command -v clang-format-14 || echo $(BIN)/clang-format)

# Builds sotdb, and installs it in the environment $(1) with the extras $(2).
install = $(1)/bin/pip install --quiet --no-build-isolation --config-settings 'build-dir=build/{wheel_tag}' \
	--config-settings cmake.define.SOTDB_WERROR=$(WERROR) '.[$(2)]'

# Python itself is not built with ASan, so the runtime is preloaded, and with it the C++ library whose exceptions it
# intercepts. The frameworks leak at exit; the unit tests and test_memory.py look for our own leaks.
SANITIZED_PYTHON = LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so.6)" \
	ASAN_OPTIONS=abort_on_error=1:detect_leaks=0:allocator_may_return_null=1 \
	UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1 \
	PYTHONMALLOC=malloc PYTHONPATH=$(SANITIZED)/python $(BIN)/python

.PHONY: demo quick test test-unit test-integration test-sanitized test-versions lint format bench survey clean
.PHONY: survey-forecast survey-fix survey-environment
.PHONY: test-torch test-numpy dist test-install test-editor test-trainers fuzz environment development release-tools sanitized-build fuzz-build

demo: environment
	@echo "setup: building sotdb into $(VENV)"
	@$(call install,$(VENV),demo)
	$(VENV)/bin/sotdb run -x samples/attention.sotdb samples/attention.py

quick:
	@tests/quick.sh '$(AREA)' $(PYTHON) $(VENV) $(PYTEST_FLAGS)

test: lint test-unit test-integration

test-unit: sanitized-build
	ctest --test-dir $(SANITIZED) --output-on-failure --no-tests=error

test-integration: development
	$(BIN)/python -m pytest $(PYTEST_FLAGS)

test-sanitized: sanitized-build
	$(SANITIZED_PYTHON) -m pytest $(PYTEST_FLAGS) -m sanitized

# `make test` covers the version of PYTHON.
OWN_VERSION := $(shell $(PYTHON) -c 'import sys; print("%d.%d" % sys.version_info[:2])' 2>/dev/null)
test-versions: $(patsubst %,test-version-%,$(filter-out $(OWN_VERSION),$(VERSIONS)))

test-version-%:
	@python=$$(tests/setup.sh interpreter $*) && tests/setup.sh build "$$python" .venv-$*
	$(call install,.venv-$*,test)
	.venv-$*/bin/python -m pytest $(PYTEST_FLAGS)

test-torch: $(TORCH_RELEASES:%=test-torch-%)

# The releases take turns in one environment, since each needs several gigabytes.
.NOTPARALLEL: test-torch
test-torch-%:
	@tests/setup.sh build $(PYTHON) .venv-torch
	@tests/setup.sh inductor
	$(call install,.venv-torch,test)
	.venv-torch/bin/pip install --quiet 'torch==$*.*'
	.venv-torch/bin/python -m pytest $(PYTEST_FLAGS) $(TORCH_TESTS:%=tests/integration/%)

test-numpy: environment
	$(call install,$(VENV),test$(comma)oracle)
	OPENBLAS_NUM_THREADS=1 $(BIN)/python tests/oracle/run_numpy.py

test-install: release-tools
	$(BIN)/python -m pytest -q tests/install

test-editor: development
	PATH="$$(tests/setup.sh editor):$$PATH" $(BIN)/python -m pytest -q -rs tests/integration/debugger/dap/test_dap_editors.py

test-trainers: environment
	$(call install,$(VENV),test$(comma)models$(comma)trainers)
	$(BIN)/python -m pytest -q tests/trainers

dist: release-tools
	$(BIN)/python packaging/release.py dist
	$(BIN)/python packaging/extension.py dist

fuzz: $(FUZZ_TARGETS)

fuzz-%: fuzz-build
	tests/libfuzzer/run.sh $(FUZZED) $* $(FUZZ_SECONDS)

lint: sanitized-build
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	@echo clang-format; $(CLANG_FORMAT) --dry-run --Werror $(C_FILES)
	@echo clang-tidy; printf '%s\n' $(filter-out tests/libfuzzer/%,$(filter %.c,$(C_FILES))) | xargs -P $(JOBS) -n 8 clang-tidy --quiet -p $(SANITIZED) \
		2>$(SANITIZED)/clang-tidy.log

format: development
	$(BIN)/ruff check --select I --fix .
	$(BIN)/ruff format .
	@$(CLANG_FORMAT) -i $(C_FILES)

bench: development
	$(BIN)/python tests/bench/benchmark.py
	$(BIN)/python tests/bench/bench_breakpoints.py
	$(BIN)/python tests/bench/bench_attachment.py
	$(BIN)/python tests/bench/bench_recording.py
	$(BIN)/python tests/bench/bench_page.py
	$(BIN)/python tests/bench/bench_triage.py
	$(BIN)/python tests/bench/bench_startup.py
	$(BIN)/python tests/bench/bench_kernels.py
	$(BIN)/python tests/bench/bench_backends.py
	$(BIN)/python tests/bench/bench_check.py
	$(BIN)/python tests/bench/bench_retry.py
	$(BIN)/python tests/bench/bench_forecast.py

survey: development
	$(BIN)/python tests/bench/survey.py

survey-forecast: survey-environment
	.venv-survey/bin/python tests/bench/survey_forecast.py
	.venv-survey/bin/python tests/bench/survey_forecast.py --set-aside

survey-fix: survey-environment
	.venv-survey/bin/python tests/bench/survey_fix.py --set-aside

survey-environment:
	@tests/setup.sh build $(PYTHON) .venv-survey
	$(call install,.venv-survey,test$(comma)survey)

clean:
	rm -rf build python/sotdb/*.so

environment:
	@tests/setup.sh build $(PYTHON) $(VENV)

comma := ,
development: environment
	@tests/setup.sh checks $(VENV)
	@echo "setup: building sotdb into $(VENV), with PyTorch, Paddle and the test tools"
	@$(call install,$(VENV),test$(comma)models$(comma)lint)

release-tools: environment
	@tests/setup.sh release
	@$(call install,$(VENV),test$(comma)lint$(comma)release)

sanitized-build: development
	cmake -S . -B $(SANITIZED) -G Ninja --log-level=WARNING -DPython_EXECUTABLE=$(BIN)/python \
		-DSOTDB_SANITIZE=ON -DSOTDB_UNIT_TESTS=ON -DSOTDB_WERROR=$(WERROR)
	cmake --build $(SANITIZED) -j $(JOBS)

fuzz-build: environment
	@tests/setup.sh fuzzing
	cmake -S . -B $(FUZZED) -G Ninja --log-level=WARNING -DPython_EXECUTABLE=$(BIN)/python -DCMAKE_C_COMPILER=clang \
		-DSOTDB_SANITIZE=ON -DSOTDB_LIBFUZZER=ON
	cmake --build $(FUZZED) -j $(JOBS)
