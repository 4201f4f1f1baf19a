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
    <!--
      For discovery, and for frames where shared memory is lost: Fast DDS shares none between two
      processes if a network address came or went between their starts. The kernel cuts the buffer
      down to net.core.rmem_max.
    -->
    <transport_descriptor>
      <transport_id>udp</transport_id>
      <type>UDPv4</type>
      <receiveBufferSize>33554432</receiveBufferSize>
      <maxInitialPeersRange>64</maxInitialPeersRange>
      <interfaceWhiteList><address>127.0.0.1</address></interfaceWhiteList>
    </transport_descriptor>
  </transport_descriptors>

  <participant profile_name="large_frames" is_default_profile="true">
    <rtps>
      <builtin>
        <!-- A process that starts later is often found only by our next announcement, by default in 3 s. -->
        <discovery_config>
          <leaseAnnouncement><sec>0</sec><nanosec>500000000</nanosec></leaseAnnouncement>
        </discovery_config>
        <!-- No multicast, as its socket hears the network whenever any other process listens there. -->
        <metatrafficUnicastLocatorList><locator><udpv4/></locator></metatrafficUnicastLocatorList>
        <initialPeersList>
          <locator><udpv4><address>127.0.0.1</address></udpv4></locator>
        </initialPeersList>
      </builtin>
      <userTransports>
        <transport_id>large_shared_memory</transport_id>
        <transport_id>udp</transport_id>
      </userTransports>
      <useBuiltinTransports>false</useBuiltinTransports>
    </rtps>
  </participant>
</profiles>
