<?xml version="1.0"?>
<!-- Plays a rosbag2 through the nodes, on the bag's clock. -->
<launch>
  <arg name="bag" description="The bag's folder."/>
  <arg name="rate" default="1.0" description="The speed of the replay. Faster leaves zoom less time, and misses faint defects."/>
  <arg name="delay" default="4.0" description="Seconds for the node to start before the bag does."/>
  <arg name="params" default="$(find-pkg-share defect_perception)/config/parameters.yaml"
       description="The parameter file."/>
  <arg name="mavlink" default="false" description="Also send the alerts as MAVLink texts."/>
  <arg name="image" default="/image" description="The bag's camera topic, without /compressed."/>
  <arg name="camera_info" default="/camera_info" description="The bag's CameraInfo topic."/>
  <arg name="fix" default="/fix" description="The bag's NavSatFix topic."/>
  <arg name="imu" default="/imu" description="The bag's Imu topic."/>
  <arg name="gimbal" default="/gimbal" description="The bag's QuaternionStamped topic."/>

  <!-- The arguments above take the place of the included file's defaults. -->
  <include file="$(find-pkg-share defect_perception)/launch/onboard.launch.xml">
    <arg name="use_sim_time" value="true"/>
  </include>

  <let name="profile" value="$(find-pkg-share defect_perception)/config/fastdds.xml"/>
  <executable output="screen"
              cmd="ros2 bag play $(var bag) --rate $(var rate) --delay $(var delay) --clock 100">
    <env name="FASTRTPS_DEFAULT_PROFILES_FILE"
         value="$(env FASTRTPS_DEFAULT_PROFILES_FILE $(var profile))"/>
    <env name="ROS_AUTOMATIC_DISCOVERY_RANGE" value="SYSTEM_DEFAULT"/>
  </executable>
</launch>
