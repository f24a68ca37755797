PYTHON_VERSION := $(shell cat .python-version)
# Any recent Python can run infra/create_venv.py. Inside the checkout, pyenv's `python3` fails
# unless the version in .python-version is installed, so resolve the executable outside it.
PYTHON ?= $(shell cd / && python3 -c 'import sys; print(sys.executable)' || echo python3)
BIN := .venv/bin
EXAMPLE ?= *
# The example cluster for `make render`.
CLUSTER := --account 111122223333 --region eu-west-1 --tag team=platform
LOCK := uv pip compile --quiet --universal --upgrade --fork-strategy fewest --python-version $(PYTHON_VERSION) --no-header --no-annotate

export AWS_EC2_METADATA_DISABLED := true
export SAM_CLI_TELEMETRY := 0

.PHONY: demo test soak lint bench validate render lock build-Layer

# Recreate a virtual environment that is broken or has another Python version.
get_venv_version = $(shell $(1)/bin/python -c 'import pip, sys; print(*sys.version_info[:2], sep=".")' 2>/dev/null)
ifneq ($(call get_venv_version,.venv),$(PYTHON_VERSION))
.PHONY: .venv/pyvenv.cfg
endif
ifneq ($(call get_venv_version,.venv/layer),$(PYTHON_VERSION))
.PHONY: .venv/layer/installed
endif

demo: .venv/installed
	@$(BIN)/crossboot demo

test: .venv/installed .venv/sam/installed
	$(BIN)/pytest -n 2 --dist loadfile -m "not soak" --unused-permissions

soak: .venv/installed .venv/sam/installed
	$(BIN)/pytest -n 2 --dist loadfile --timeout 0 -m soak

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: .venv/installed .venv/sam/installed
	$(BIN)/python -m bench $(ONLY)

validate: .venv/installed
	@for example in examples/$(EXAMPLE)/; do $(BIN)/crossboot validate $$example || exit; done

render: .venv/installed
	@for example in examples/$(EXAMPLE)/; do \
		case $$example in */hub/|*/registration/) name=hub;; *) name=dev-1;; esac; \
		printf -- '--- # %s\n' $$example; \
		$(BIN)/crossboot render $$example --cluster $$name $(CLUSTER) || exit; done

# `sam build` runs this target.
build-Layer: .venv/layer/installed
	PYTHONPATH=shared .venv/layer/bin/python infra/build_layer.py "$(ARTIFACTS_DIR)"

# Requires uv.
lock:
	$(LOCK) pyproject.toml --extra sandbox --group dev -o requirements/dev.txt
	$(LOCK) requirements/layer.in --excludes requirements/layer-excludes.in -o requirements/layer.txt
	$(LOCK) requirements/sam.in -o requirements/sam.txt

.venv/pyvenv.cfg:
	"$(PYTHON)" infra/create_venv.py .venv

.venv/installed: pyproject.toml requirements/dev.txt .venv/pyvenv.cfg
	$(BIN)/pip install --quiet --no-deps -r requirements/dev.txt
	$(BIN)/pip install --quiet --no-deps --editable .
	touch $@

.venv/sam/installed: requirements/sam.txt .venv/pyvenv.cfg
	$(BIN)/python -m venv --clear .venv/sam
	.venv/sam/bin/pip install --quiet --no-deps -r requirements/sam.txt
	touch $@

.venv/layer/installed: requirements/dev.txt
	"$(PYTHON)" infra/create_venv.py .venv/layer
	.venv/layer/bin/pip install --quiet --constraint requirements/dev.txt py-rattler
	touch $@
