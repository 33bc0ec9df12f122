PYTHON ?= $(shell for name in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$name -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$name && break; done)
BIN := .venv/bin
CONSTRAINTS := .ci/constraints.txt
INSTALLER := $(BIN)/python -m pip install --disable-pip-version-check
INSTALL := $(INSTALLER) --quiet --constraint $(CONSTRAINTS)
# A file's tests stay in one process, where they share a browser. Many tests wait for a lease or
# a process, so three pay off even on two cores.
PYTEST := $(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder --max-worker-restart 0
# An MCP server that we did not write, for tests/mcp/.
EVERYTHING := .venv/everything/2026.8.31
PEERS := $(strip $(foreach name,OPENCODE_V1 OPENCODE_V2 CLAUDE_CODE CODEX,$(TURNWATCH_TEST_$(name))))
FIREFOX ?= $(shell command -v firefox || command -v firefox-esr || echo firefox)
FIREFOX_TESTS := tests/pages/test_browser.py tests/controls/test_in_a_browser.py \
	-k "prompt_streams or mid_stream or triages or markup_from or double_click or would_lose"

.PHONY: up test test-slow compiled lint test-postgres test-firefox test-live chaos bench constraints

# ARGS goes to the command, as in: make up ARGS="--demo --port 9000"
up: .venv/installed
	@exec $(BIN)/turnwatch up $(ARGS)

test: lint compiled $(EVERYTHING)
	$(PYTEST) -m "not live and not slow" $(ARGS)

test-slow: compiled $(EVERYTHING)
	$(PYTEST) -m "slow and not live" $(ARGS)

# The tests start hundreds of processes, which must not each compile the source again.
compiled: .venv/installed-dev
	@$(BIN)/python -m compileall -q dashboard sessions_app workers tests/support

# These load the settings, which would otherwise open your own installation.
lint: export TURNWATCH_DATA_DIR := .venv/lint-data
lint: export DATABASE_URL :=
lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/turnwatch makemigrations --check --dry-run

test-postgres: .venv/installed-dev
	$(BIN)/python -m tests.support.postgres $(PYTEST) -m "database and not live" $(ARGS)

# Newer Playwrights send a command that no released Firefox knows yet.
test-firefox: compiled
	$(INSTALLER) --quiet --upgrade --target .venv/firefox "playwright==1.62.*"
	TURNWATCH_TEST_FIREFOX="$(FIREFOX)" PYTHONPATH=.venv/firefox $(BIN)/pytest $(FIREFOX_TESTS) $(ARGS)

test-live: .venv/installed-dev
	$(if $(URL)$(PEERS),,$(error Name the server, as in: make test-live URL=http://127.0.0.1:8080/v1))
	TURNWATCH_TEST_URL="$(URL)" TURNWATCH_TEST_MODEL="$(MODEL)" $(BIN)/pytest -m live -rPs -o faulthandler_timeout=0 $(ARGS)

chaos bench: .venv/installed-dev
	$(BIN)/python -m tests.$@ $(ARGS)

# Pins the newest versions that pyproject.toml allows.
constraints:
	$(PYTHON) -m venv --clear .venv/newest
	.venv/newest/bin/pip install --quiet --editable ".[dev]"
	.venv/newest/bin/pip freeze --exclude-editable > $(CONSTRAINTS)
	rm -r .venv/newest

# Without npm its tests are skipped, and say so.
$(EVERYTHING): | $(BIN)/pip
	@if command -v npm > /dev/null; then \
		npm install --prefix $(@D) --no-save --no-package-lock --ignore-scripts --no-audit --no-fund \
			@modelcontextprotocol/server-everything@$(@F) && touch $@; \
	fi

$(BIN)/pip:
	$(if $(PYTHON),,$(error Turnwatch needs Python 3.11 or newer. Name one with PYTHON=/path/to/python))
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml $(CONSTRAINTS) | $(BIN)/pip
	@echo "Installing Turnwatch into .venv"
	@$(INSTALL) --editable .
	@$(BIN)/python -m compileall -q dashboard sessions_app workers
	@touch $@

.venv/installed-dev: pyproject.toml $(CONSTRAINTS) | $(BIN)/pip
	@echo "Installing Turnwatch and its development tools into .venv"
	@$(INSTALL) --editable ".[dev]"
	@touch .venv/installed $@
