<?xml version="1.0"?>
<!-- The nodes on the aircraft. MAVROS, if it is used, starts separately. -->
<launch>
  <arg name="params" default="$(find-pkg-share defect_perception)/config/parameters.yaml"
       description="The parameter file."/>
  <arg name="namespace" default="/" description="One for each aircraft on a network."/>
  <arg name="image" default="camera/image_raw"
       description="The camera's topic. Its /compressed form is taken too."/>
  <arg name="camera_info" default="camera/camera_info" description="The calibration."/>
  <arg name="camera_driver" default=""
       description="A command that starts the camera's driver, which then gets our DDS profile."/>
  <arg name="ground_station" default=""
       description="The host that may reach the topics. Without one, DDS stays on the aircraft."/>
  <arg name="mavlink" default="true" description="Start the mavlink node."/>
  <arg name="mavros" default="false" description="MAVROS owns the link and gives the poses."/>
  <arg name="use_sim_time" default="false" description="Follow /clock."/>

  <let name="usual_fix" value="fix"/>
  <let name="usual_imu" value="imu"/>
  <let name="usual_fix" value="mavros/global_position/global" if="$(var mavros)"/>
  <let name="usual_imu" value="mavros/imu/data" if="$(var mavros)"/>
  <arg name="url" default=""
       description="A pymavlink address, in place of the parameter file's. For MAVROS, give it gcs_url:=udp://127.0.0.1:14555@127.0.0.1:14556."/>
  <arg name="fix" default="$(var usual_fix)" description="NavSatFix, with ellipsoidal height."/>
  <arg name="imu" default="$(var usual_imu)" description="Imu: the body's FLU in ENU."/>
  <arg name="gimbal" default="gimbal" description="QuaternionStamped: the camera's FLU in ENU."/>

  <let name="peers" value="$(env ROS_STATIC_PEERS '');$(var ground_station)"/>
  <let name="has_url" value="$(eval &quot;'$(var url)' != ''&quot;)"/>
  <let name="profile" value="$(find-pkg-share defect_perception)/config/fastdds.xml"/>

  <executable name="camera_driver" cmd="sh -c 'exec '$(var camera_driver)" output="screen" respawn="true"
              respawn_delay="1.0" if="$(eval &quot;r'''$(var camera_driver) ''' != ' '&quot;)">
    <env name="FASTRTPS_DEFAULT_PROFILES_FILE"
         value="$(env FASTRTPS_DEFAULT_PROFILES_FILE $(var profile))"/>
    <env name="ROS_AUTOMATIC_DISCOVERY_RANGE" value="SYSTEM_DEFAULT"/>
  </executable>

  <node pkg="defect_perception" exec="perception" name="perception" namespace="$(var namespace)"
        output="screen" respawn="true" respawn_delay="1.0">
    <env name="ROS_STATIC_PEERS" value="$(var peers)"/>
    <param from="$(var params)"/>
    <param name="use_sim_time" value="$(var use_sim_time)"/>
    <remap from="image" to="$(var image)"/>
    <remap from="image/compressed" to="$(var image)/compressed"/>
    <remap from="camera_info" to="$(var camera_info)"/>
    <remap from="fix" to="$(var fix)"/>
    <remap from="imu" to="$(var imu)"/>
    <remap from="gimbal" to="$(var gimbal)"/>
  </node>

  <!-- A param takes no condition, so the node is here twice. -->
  <group if="$(var mavlink)">
    <node pkg="defect_perception" exec="mavlink" name="mavlink" namespace="$(var namespace)"
          output="screen" respawn="true" respawn_delay="1.0" unless="$(var has_url)">
      <env name="ROS_STATIC_PEERS" value="$(var peers)"/>
      <param from="$(var params)"/>
      <param name="use_sim_time" value="$(var use_sim_time)"/>
      <param name="beside_mavros" value="$(var mavros)"/>
    </node>
    <node pkg="defect_perception" exec="mavlink" name="mavlink" namespace="$(var namespace)"
          output="screen" respawn="true" respawn_delay="1.0" if="$(var has_url)">
      <env name="ROS_STATIC_PEERS" value="$(var peers)"/>
      <param from="$(var params)"/>
      <param name="use_sim_time" value="$(var use_sim_time)"/>
      <param name="beside_mavros" value="$(var mavros)"/>
      <param name="url" value="$(var url)"/>
    </node>
  </group>
</launch>
