<?xml version="1.0" encoding="UTF-8"?>
<!-- fastdds.xml with a small segment, for our nodes: they receive large frames, but send none. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>large_shared_memory</transport_id>
      <type>SHM</type>
      <!-- 16 MiB: room for the overlay and the depth maps. -->
      <segment_size>16777216</segment_size>
      <port_queue_capacity>4096</port_queue_capacity>
    </transport_descriptor>
    <!-- For other machines, and for nodes that cannot share memory with us. -->
    <transport_descriptor>
      <transport_id>udp</transport_id>
      <type>UDPv4</type>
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
        <transport_id>udp</transport_id>
      </userTransports>
      <useBuiltinTransports>false</useBuiltinTransports>
    </rtps>
  </participant>
</profiles>
