# Generates one message package, named PACKAGE. See ../build_ros_messages.py.
cmake_minimum_required(VERSION 3.20)
project(${PACKAGE})

foreach(dependency ament_cmake rosidl_default_generators geometry_msgs std_msgs)
  find_package(${dependency} REQUIRED)
endforeach()

file(GLOB messages RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} msg/*.msg)
rosidl_generate_interfaces(${PROJECT_NAME} ${messages} DEPENDENCIES geometry_msgs std_msgs)
ament_package()
