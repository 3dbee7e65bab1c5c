PYTHON ?= python3
# Tests start hundreds of interpreters, and each would compile the package again.
unexport PYTHONDONTWRITEBYTECODE
run_tier = .venv/bin/pytest -m "tier(name='$(1)')" $(2) $(ARGS)
PARALLEL = -n 2 --dist worksteal
# A real-time test can fail when the host stalls. A rerun is listed in the summary.
RERUN = --reruns 2 -raR

.PHONY: demo test test-slow test-e2e test-soak test-extras test-gpu test-wheel lint

demo: .venv-demo/installed
	.venv-demo/bin/fera-live demo $(ARGS)

test: .venv/installed
	$(call run_tier,fast,$(PARALLEL))
	$(call run_tier,smoke,$(RERUN))

test-slow: .venv/installed
	$(call run_tier,slow,$(PARALLEL))

test-e2e: .venv/installed node_modules/.package-lock.json
	npm test --silent
	$(call run_tier,e2e,$(PARALLEL) $(RERUN))
	$(call run_tier,exclusive,$(RERUN))

test-soak: .venv/installed
	$(call run_tier,soak)

test-extras: .venv/extras
	$(call run_tier,extras)

test-wheel: .venv/installed
	$(call run_tier,wheel,tests/test_installed.py)

test-gpu: .venv-gpu/installed
	.venv-gpu/bin/pytest tests/analysis/inference -m gpu $(ARGS)

lint: .venv/installed node_modules/.package-lock.json
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports --no-cache
	npm run --silent lint

node_modules/.package-lock.json: package.json package-lock.json
	npm ci --no-audit --no-fund

.venv-demo/installed: PACKAGE = .
.venv/installed: PACKAGE = .[dev]
.venv-gpu/installed: PACKAGE = .[gpu]
.venv-gpu/installed: ALSO = pytest pytest-timeout hypothesis
.venv-demo/installed .venv-gpu/installed .venv/installed: setup.cfg
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --editable '$(PACKAGE)' $(ALSO)
	touch $@

.venv/extras: .venv/installed
	.venv/bin/pip install --quiet --editable '.[dev,gpu,int8,ray]'
	touch $@
