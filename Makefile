.PHONY: env test test-oldest lint demo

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

# Without ROS or torch, on the oldest libraries. PYTHON names a Python 3.10.
test-oldest:
	$(or $(PYTHON),python3.10) -m venv .venv-oldest
	.venv-oldest/bin/pip install --quiet -r requirements/oldest.txt -e .
	.venv-oldest/bin/pytest test/geometry/test_geometry.py test/test_pictures.py test/sources/test_pose_logs.py \
		test/inference/test_reader.py test/assets/test_tower_formats.py test/sources/test_videos.py

demo: .venv/.runtime
	@$(RUN) defect-perception demo $(if $(PHOTOS),--photos "$$PHOTOS")
