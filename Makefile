CARGO ?= cargo
PYTHON ?= python3
# End-to-end tests often wait for servers. Three to a core keep it busy; more would only starve those servers.
TEST_THREADS ?= $(shell cores=$$(nproc); echo $$((cores < 4 ? 3 * cores : 12)))
BENCH ?= wake

CRDS := deploy/helm/queuewake/files/crds.yaml
INSTALLER := tests/lab/install
ADMISSION := deploy/admission/generate.py
CHART := deploy/helm/generate_chart.py
SCRIPTS := $(INSTALLER) $(ADMISSION) $(CHART) dashboards/generator
FAULTS := $(wildcard tests/lab/examples/soak/faults/*.patch)
PROOF := target/soak-proof
DRIVERS := tests/frameworks
# cargo fmt does not find modules that a macro declares.
FRAMEWORKS := $(wildcard adapters/redis/src/frameworks/*.rs)
LINTERS := .lab/linters/bin
SERVERS := $(or $(QUEUEWAKE_LAB_SERVERS),.lab/servers)/bin
PROMTOOL := .lab/promtool/bin/promtool
CARGO_DENY := .lab/cargo-deny/bin/cargo-deny
DASHBOARDS := $(LINTERS)/python -B -m dashboards.generator
BUILD = $(CARGO) build --workspace --bins --examples --locked
BUILT = $(shell $(CARGO) metadata --no-deps --format-version 1 | \
	$(PYTHON) -c 'import json, sys; print(json.load(sys.stdin)["target_directory"])')/debug

.PHONY: help demo bench soak soak-proof unit test fuzz check lint format generate servers releases libraries build linters promtool cargo-deny

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-10s %s\n", $$1, $$2 }' Makefile

demo: servers build ## Watch a real HPA take workers to zero and back; KEEP=1 leaves the cluster up
	@"$(BUILT)/examples/demo" $(if $(filter-out 0,$(KEEP)),--keep)

bench: servers ## Time wakes with the image's build; BENCH=--help lists the suites, and BENCH=replay is one more
ifeq ($(BENCH),replay)
	$(CARGO) test --workspace --locked --lib -- --ignored --nocapture replay::report
else
	$(CARGO) build --profile dist --workspace --bin queuewake --example bench --locked
	@"$(BUILT:/debug=/dist)/examples/bench" $(BENCH)
endif

# The allocator can sit on a freed block for half a minute or more, which the soak would take for a leak.
soak soak-proof: export MIMALLOC_PURGE_DELAY = 0

soak: servers libraries build ## Run the real stack under faults and check it; SOAK='--seed N --minutes M'
	@"$(BUILT)/examples/soak" $(SOAK)

# Each patch is named for the rule that it breaks. It goes into a copy with a target folder of its own, so that no other
# build can pick it up. The seed has long outages in which work drains unseen.
soak-proof: servers build ## Show that the soak catches each fault in tests/lab/examples/soak/faults
	set -e; for patch in $(FAULTS); do \
		rm -rf $(PROOF)/source; mkdir -p $(PROOF)/source; \
		git ls-files -z | xargs -0 cp -a --parents -t $(PROOF)/source; \
		git apply --directory=$(PROOF)/source $$patch; \
		$(CARGO) build --locked --bin queuewake --manifest-path $(PROOF)/source/Cargo.toml --target-dir $(PROOF); \
		"$(BUILT)/examples/soak" --queuewake $(PROOF)/debug/queuewake --expect $$(basename $$patch .patch) \
			$(or $(SOAK),--seed 18355 --minutes 3); \
	done

# With --workspace, this reuses what `make test` has compiled.
unit: ## Run the tests that need no server; TEST=word picks by name
	$(CARGO) test --workspace --locked --no-fail-fast --lib --test layers --example bench --example soak -- $(TEST)

test: servers releases libraries build ## Run every test; TEST=word runs those with the word in their name
	$(CARGO) test --workspace --locked --no-fail-fast -- --test-threads=$(TEST_THREADS) $(TEST)

fuzz: ## Run each parser under libFuzzer for FUZZ_SECONDS (120); FUZZ=word picks targets by name
	@CARGO='$(CARGO)' tests/fuzz/run.sh

check: ## Run rustfmt and clippy
	$(CARGO) fmt --all --check
	rustfmt --edition 2024 --check $(FRAMEWORKS)
	$(CARGO) clippy --workspace --all-targets --locked -- -D warnings

lint: check linters promtool cargo-deny servers build ## Also check rustdoc, dependencies, the Python, alerts, workflows and generated files
	RUSTDOCFLAGS='-D warnings' $(CARGO) doc --workspace --no-deps --document-private-items --locked
	$(CARGO_DENY) --workspace --locked check --deny warnings licenses bans sources
	$(LINTERS)/ruff format --no-cache --check --config $(INSTALLER)/pyproject.toml $(SCRIPTS) $(DRIVERS)
	$(LINTERS)/ruff check --no-cache --config $(INSTALLER)/pyproject.toml $(SCRIPTS) $(DRIVERS)
	$(LINTERS)/mypy --config-file $(INSTALLER)/pyproject.toml --cache-dir .lab/mypy $(SCRIPTS)
	for patch in $(FAULTS); do git apply --check $$patch || exit 1; done
	$(PYTHON) $(ADMISSION) --check
	$(DASHBOARDS) --check
	$(PROMTOOL) check rules --lint-fatal dashboards/alerts.yaml
	$(PROMTOOL) test rules dashboards/alerts.test.yaml
	$(SERVERS)/actionlint .github/workflows/*.yaml
	$(PYTHON) $(CHART) --helm $(SERVERS)/helm --check
	$(SERVERS)/helm lint --strict --quiet deploy/helm/queuewake
	@"$(BUILT)/queuewake" crds | diff -u $(CRDS) - || { echo '$(CRDS) is out of date: run `make generate`' >&2; exit 1; }

format: linters ## Format the Rust and the Python
	$(CARGO) fmt --all
	rustfmt --edition 2024 $(FRAMEWORKS)
	$(LINTERS)/ruff format --no-cache --config $(INSTALLER)/pyproject.toml $(SCRIPTS) $(DRIVERS)

generate: linters servers build ## Rewrite the generated files
	crds=$$("$(BUILT)/queuewake" crds) && printf '%s\n' "$$crds" > $(CRDS)
	$(PYTHON) $(ADMISSION)
	$(DASHBOARDS)
	$(PYTHON) $(CHART) --helm $(SERVERS)/helm

servers: ## Install etcd, Kubernetes, Redis, RabbitMQ, Prometheus and Helm into .lab/servers
	@$(PYTHON) $(INSTALLER)/install.py servers

releases: ## Install the other tested releases of Kubernetes and the brokers into .lab/releases
	@$(PYTHON) $(INSTALLER)/install.py releases

libraries: ## Install the job frameworks from PyPI and npm into .lab/libraries
	@$(PYTHON) $(INSTALLER)/install.py libraries

# The same packages and features as the tests, so that dependencies are compiled once.
build: ## Build queuewake, the demo and the lab's worker
	$(BUILD)

linters:
	@$(PYTHON) $(INSTALLER)/install.py linters

promtool:
	@$(PYTHON) $(INSTALLER)/install.py promtool

cargo-deny:
	@$(PYTHON) $(INSTALLER)/install.py cargo-deny
