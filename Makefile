PYTHON ?= python3
VENV ?= .venv
DATA ?= ../shared/data
# Where this is set, as in many containers, each job of a run would compile its imports anew.
unexport PYTHONDONTWRITEBYTECODE
export PATH := $(abspath $(VENV))/bin:$(PATH)

.PHONY: install demo test lint test-slow test-slurm gpu soak bench docs pins

install: $(VENV)/installed

$(VENV)/installed: requirements.txt pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --constraint requirements.txt --editable ".[dev]"
	touch $@

demo: install
	nmtflow run --configfile config/config.yaml
	@printf '\nScores on the synthetic test set:\n'
	@awk 'NR == 1 || FNR > 1 { printf "%-8s%-10s%-8s%s\n", NR == 1 ? "pair" : substr(FILENAME, 6, 5), $$1, $$3, $$4 }' demo/*/scores.tsv
	@for pair in en-de en-fr; do printf '\nThe %s teacher:\n' $$pair; \
		printf '%s\n' 'Mr Okonkwo buys 1,250 books today.' 'The red bicycle costs €249.90 today.' \
			'The driver repairs <b>the kitchen door</b> and the lamp.' | nmtflow translate demo/$$pair/models/teacher; done
	@printf '\nReports: %s\n' "$$(echo demo/*/report.html)"

lint: install
	ruff check .
	ruff format --check .
	snakefmt --check workflow rules
	lint-imports
	mypy

test: lint
	pytest -n 2 --dist loadgroup

$(VENV)/extras: $(VENV)/installed
	pip install --quiet --constraint requirements.txt --editable ".[huggingface,names,mecab]"
	touch $@

test-slow: $(VENV)/extras
	pytest -m slow -n 2
	pytest tests/evaluation/test_scores.py -k tokenizer

test-slurm: install
	pytest -m slurm

# With the Python at hand, since a GPU machine has a torch of its own.
gpu: export PYTHONPATH := $(abspath src)$(if $(PYTHONPATH),:$(PYTHONPATH))
gpu:
	$(PYTHON) benchmarks/gpu.py --data $(DATA) --work $(or $(WORK),benchmarks/out/gpu) $(JOBS)

soak: install
	python tests/soak.py

bench: install
	python benchmarks/run.py --data $(DATA) $(JOBS)

docs: install
	python -m nmtflow.config.reference > docs/settings.md
	python docs/generate_reference.py

pins:
	$(VENV)/bin/pip freeze --exclude-editable | sed 's/+cpu$$//' > requirements.txt
