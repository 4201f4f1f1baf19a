<?xml version="1.0"?>
<!-- The nodes on the aircraft. The camera driver and MAVROS are started separately. -->
<launch>
  <arg name="params" default="$(find-pkg-share defect_perception)/config/perception.yaml"
       description="The parameter file."/>
  <arg name="namespace" default="/" description="One for each aircraft on a network."/>
  <arg name="image" default="camera/image_raw"
       description="The camera's topic. Its /compressed form is taken too."/>
  <arg name="camera_info" default="camera/camera_info" description="The calibration."/>
  <arg name="fix" default="mavros/global_position/global"
       description="NavSatFix, with ellipsoidal height."/>
  <arg name="imu" default="mavros/imu/data" description="Imu, with the body's FLU in ENU."/>
  <arg name="gimbal" default="gimbal" description="QuaternionStamped, with the camera's FLU in ENU."/>
  <arg name="use_sim_time" default="false" description="Follow /clock."/>

  <node pkg="defect_perception" exec="perception" name="perception" namespace="$(var namespace)"
        output="screen">
    <param from="$(var params)"/>
    <param name="use_sim_time" value="$(var use_sim_time)"/>
    <remap from="image" to="$(var image)"/>
    <remap from="image/compressed" to="$(var image)/compressed"/>
    <remap from="camera_info" to="$(var camera_info)"/>
    <remap from="fix" to="$(var fix)"/>
    <remap from="imu" to="$(var imu)"/>
    <remap from="gimbal" to="$(var gimbal)"/>
  </node>
</launch>
