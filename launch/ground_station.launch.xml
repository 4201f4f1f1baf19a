<?xml version="1.0"?>
<!-- RViz for one aircraft. Only the compressed overlay and the markers cross the radio. -->
<launch>
  <arg name="namespace" default="/" description="The aircraft's, as given to onboard.launch.xml."/>
  <let name="frame" value="$(eval &quot;'$(var namespace)/inspection_map'.lstrip('/')&quot;)"/>

  <node pkg="defect_perception" exec="overlay_decoder" name="overlay_decoder"
        namespace="$(var namespace)" output="screen"/>
  <node pkg="rviz2" exec="rviz2" namespace="$(var namespace)" output="screen"
        args="-d $(find-pkg-share defect_perception)/config/ground_station.rviz -f $(var frame)"/>
</launch>
