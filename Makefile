PYTHON ?= python3
PARALLEL ?= --numprocesses=auto --maxprocesses=4 --dist=worksteal
MINUTES ?= 30
BENCHMARKS = inspector
BENCHMARKS += growth
BENCHMARKS += llm_load
BENCHMARKS += large_graph
BENCHMARKS += logged_values
BENCHMARKS += msprobe
BENCHMARKS += quantization
BENCHMARKS += report
BENCHMARKS += run_start

.PHONY: bench demo test test-quick test-all fuzz lint schema

# The demo has its own environment, so that it never waits for torch.
demo: .venv-demo/.installed
	.venv-demo/bin/etdb demo
	@echo "To have the etdb command in this shell: . .venv-demo/bin/activate"

# Many tests start etdb in a process of its own, and without bytecode each would compile it again.
test: .venv/.installed
	PYTHONDONTWRITEBYTECODE= .venv/bin/python -m pytest $(PARALLEL) $(PYTEST_ARGS)

# The first few tests of every file, in about two minutes once build/test-cache holds their exports.
test-quick:
	$(MAKE) test PYTEST_ARGS="--quick $(PYTEST_ARGS)"

# With the tests that are marked exhaustive, and leaving none out for want of a program.
test-all:
	$(MAKE) test PYTEST_ARGS="-m '' --need-programs $(PYTEST_ARGS)"

# Failing inputs are kept in build/fuzz, each with the command that repeats it.
fuzz: .venv/.installed
	.venv/bin/python -m tests.fuzz --minutes $(MINUTES) $(FUZZ_ARGS)

# Every benchmark that has a target; `make bench-inspector` runs one. They keep their files in
# .bench, and need 16 GB of memory. It goes on after a missed target, and fails at the end.
bench:
	$(MAKE) --keep-going --jobs=1 $(BENCHMARKS:%=bench-%)

bench-%: .venv/.installed
	.venv/bin/python -m benchmarks.$* .bench $(BENCH_ARGS)

lint: .venv/.installed
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy -p etdb

schema: .venv-demo/.installed
	.venv-demo/bin/python scripts/schema_script.py
	.venv-demo/bin/python scripts/schema_doc.py

.venv-demo/.installed: pyproject.toml
	test -x .venv-demo/bin/pip || $(PYTHON) -m venv .venv-demo
	.venv-demo/bin/python -m pip install --quiet --disable-pip-version-check --editable ".[browse]"
	touch $@

# torch goes in first and alone, or pip may fetch a newer one for ExecuTorch's dependencies.
.venv/.installed: pyproject.toml
	test -x .venv/bin/pip || $(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --disable-pip-version-check torch==2.13.0
	.venv/bin/python -m pip install --disable-pip-version-check --editable ".[test,lint]"
	touch $@
