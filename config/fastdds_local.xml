<?xml version="1.0" encoding="UTF-8"?>
<!--
  fastdds.xml for a process with ROS_LOCALHOST_ONLY=1, which brings its own UDP on loopback. On
  Humble, the UDP of a profile would be kept beside it, and be open to the network.
-->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>large_shared_memory</transport_id>
      <type>SHM</type>
      <!-- 80 MiB: room for a raw frame of 20 megapixels. -->
      <segment_size>83886080</segment_size>
      <port_queue_capacity>4096</port_queue_capacity>
    </transport_descriptor>
  </transport_descriptors>

  <participant profile_name="large_frames" is_default_profile="true">
    <rtps>
      <!-- A process that starts later is often found only by our next announcement, by default in 3 s. -->
      <builtin>
        <discovery_config>
          <leaseAnnouncement><sec>0</sec><nanosec>500000000</nanosec></leaseAnnouncement>
        </discovery_config>
      </builtin>
      <userTransports>
        <transport_id>large_shared_memory</transport_id>
      </userTransports>
      <useBuiltinTransports>false</useBuiltinTransports>
    </rtps>
  </participant>
</profiles>
