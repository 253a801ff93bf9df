# Each target makes the environment that it needs.
export PYTHON
# Tests and the demo start many processes, which would each compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo demo-night test bench lint soak soak-nights mutants test-agents

demo: .venv-demo/ready
	@.venv-demo/bin/python examples/index/demo.py

demo-night: .venv-night/ready
	@.venv-night/bin/python examples/night/demo.py

test: .venv/ready
	.venv/bin/python -m pytest -q -n 4

# For example: make soak SOAK='--scale 0.1 --store sqlite'
soak: .venv/ready
	.venv/bin/python tests/soak.py $(SOAK)
	$(if $(SOAK),,.venv/bin/python tests/soak_nights.py)

# For example: make soak-nights NIGHTS='--seed 7 --store sqlite'
soak-nights: .venv/ready
	.venv/bin/python tests/soak_nights.py $(NIGHTS)

mutants: .venv/ready
	.venv/bin/python scripts/mutants.py

# Needs PostgreSQL's binaries, Chromium and npm. Outlive is installed as a user would have it.
bench: .venv-bench/ready
	.venv-bench/bin/pip install -q --force-reinstall --no-deps .
	.venv-bench/bin/python benchmarks/everything.py

# The presets against the real programs and a scripted model. It needs Linux on x86-64, Node.js 26,
# ip, bubblewrap and socat. With no network, no environment and no home, they reach no paid service.
# For example: make test-agents ONLY=codex
AGENTS = @anthropic-ai/claude-code@2.1.361 @openai/codex@0.182.0 @google/gemini-cli@0.72.0 \
	opencode-ai@1.19.6 @qwen-code/qwen-code@0.35.1 @github/copilot@1.0.102
test-agents: .venv/ready
	@node --eval 'process.exit(parseInt(process.versions.node) < 26 ? 1 : 0)' || \
		{ echo 'make test-agents needs Node.js 26 or later.' >&2; exit 1; }
	npm install --ignore-scripts --no-audit --no-fund --prefix build/agents $(AGENTS)
	tests/real_agents/isolated.sh .venv/bin/python -m pytest -q --basetemp /var/tmp/tests \
		--timeout 900 tests/real_agents -k '$(ONLY)'

lint: .venv/ready
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

.venv-demo/ready: pyproject.toml
	@sh scripts/new_env.sh .venv-demo -e .
	@touch $@

.venv-night/ready: pyproject.toml
	@sh scripts/new_env.sh .venv-night -e '.[mcp]'
	@touch $@

.venv/ready: pyproject.toml
	@sh scripts/new_env.sh .venv -e '.[test,lint]'
	@touch $@

.venv-bench/ready: pyproject.toml benchmarks/peers/requirements.txt
	@sh scripts/new_env.sh .venv-bench '.[test]' -r benchmarks/peers/requirements.txt
	npm install --silent --ignore-scripts --no-audit --prefix .venv-bench/node \
		backlog.md@1.52.0 task-master-ai@0.43.1
	@touch $@
