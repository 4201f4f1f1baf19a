.PHONY: env test lint demo

RUN := . .venv/bin/activate && ROS_AUTOMATIC_DISCOVERY_RANGE=LOCALHOST

env: .venv/.development

.venv/.runtime: setup.py launch config scripts tools/set_up.sh requirements/ros-wheels.txt
	tools/set_up.sh runtime
	touch $@

.venv/.development: .venv/.runtime requirements/development.txt
	tools/set_up.sh development
	touch $@

lint: env
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) lint-imports

test: lint
	$(RUN) pytest

demo: .venv/.runtime
	@$(RUN) defect-perception demo $(if $(PHOTOS),--photos "$$PHOTOS")
