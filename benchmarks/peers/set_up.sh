#!/usr/bin/env bash
# Fills .venv-peers. It borrows torch and rclpy from .venv, which never sees the peers: they are AGPL.
set -euo pipefail
cd "$(dirname "$0")/../.."
site='import sysconfig; print(sysconfig.get_path("purelib"))'
.venv/bin/python -m venv .venv-peers
echo "import site; site.addsitedir('$(.venv/bin/python -c "$site")')" \
  > "$(.venv-peers/bin/python -c "$site")/borrowed.pth"
.venv-peers/bin/python -m pip install --quiet 'ultralytics>=8.4' sahi openvino onnxslim
# It reports each import of OpenVINO over the network.
.venv-peers/bin/python -m pip uninstall --quiet --yes openvino-telemetry
touch .venv-peers/.ready
