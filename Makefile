.PHONY: env test lint demo

RUN := . .venv/bin/activate && ROS_AUTOMATIC_DISCOVERY_RANGE=LOCALHOST
# The environment holds copies of the launch files and the configuration, for `ros2 launch`.
INSTALLED := setup.py package.xml $(wildcard launch/* config/*.* scripts/*)

env: .venv/.development

.venv/.runtime: $(INSTALLED) tools/set_up.sh requirements/ros-wheels.txt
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
