#!/usr/bin/env bash
# Fills .venv. `runtime` is enough to fly and for the demo; `development` adds training and checks.
set -euo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}

fail() { echo "error: $*" >&2; exit 1; }
install() { .venv/bin/python -m pip install --quiet "$@"; }
is_jetson() { [[ $(uname -r) == *tegra* ]]; }
has_ros() { [[ -n ${ROS_DISTRO:-} ]]; }
system_numpy() { "$python" -s -c 'import numpy; print(numpy.__version__)'; }

runtime() {
  if has_ros; then
    "$python" -c 'import rclpy' || fail "$python cannot import the sourced ROS; set PYTHON to its Python"
    "$python" -c 'import vision_msgs' || fail "run: sudo apt install ros-$ROS_DISTRO-vision-msgs"
    "$python" -m venv --system-site-packages .venv
  else
    [[ $(uname -m) == x86_64 ]] || fail "source ROS 2 first: its wheels are for x86-64 only"
    command -v cmake >/dev/null && command -v c++ >/dev/null ||
      fail "generating ROS messages needs: sudo apt install cmake g++"
    "$python" -m venv .venv
  fi

  # The system's OpenCV and cv_bridge are built for the system's NumPy.
  if is_jetson; then
    "$python" -c 'import cv2, tensorrt' || fail "run: sudo apt install nvidia-jetpack"
    echo "numpy==$(system_numpy)"
  elif has_ros; then
    echo "numpy==$(system_numpy | cut -d. -f1).*"
  fi > .venv/constraints.txt

  install --upgrade pip
  if is_jetson; then
    local cuda
    cuda=$(/usr/local/cuda/bin/nvcc --version | sed -n 's/.*release \([0-9]*\.[0-9]*\).*/\1/p')
    install -c .venv/constraints.txt -e . "cuda-python==$cuda.*"
  else
    install -c .venv/constraints.txt -e '.[ground,simulation]'
  fi
  if ! has_ros; then
    install -r requirements/ros-wheels.txt
    .venv/bin/python -c 'import vision_msgs.msg, tf2_msgs.msg' 2>/dev/null ||
      .venv/bin/python tools/build_ros_messages.py
  fi

  # Lets `ros2 launch` and `ros2 run` find the checkout, which an editable install does not.
  local index=.venv/ament/share/ament_index/resource_index/packages
  rm -rf .venv/ament
  mkdir -p $index .venv/ament/{lib,share}/defect_perception
  touch $index/defect_perception
  cp -rs "$PWD"/scripts/* .venv/ament/lib/defect_perception/
  cp -rs "$PWD"/{package.xml,launch,config} .venv/ament/share/defect_perception/
  echo 'export AMENT_PREFIX_PATH="$VIRTUAL_ENV/ament:$VIRTUAL_ENV${AMENT_PREFIX_PATH:+:$AMENT_PREFIX_PATH}"' >> .venv/bin/activate
}

development() {
  if is_jetson; then
    echo "This is a Jetson: the tools for training and testing are left out."
  else
    install -c .venv/constraints.txt -r requirements/development.txt -e '.[ground,simulation,training]'
  fi
}

case ${1:-} in
  runtime | development) "$1" ;;
  *) fail "usage: $0 runtime|development" ;;
esac
