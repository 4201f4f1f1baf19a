<?xml version="1.0" encoding="UTF-8"?>
<!--
  A Fast DDS profile with which large frames arrive, and nothing leaves this computer. The default
  shared-memory segment holds 512 KB, and a 1080p frame has 6 MB. The segment is the sender's, so
  the camera driver needs this. The launch argument camera_driver sets it; by hand it is:

    export FASTRTPS_DEFAULT_PROFILES_FILE=$(ros2 pkg prefix defect_perception)/share/defect_perception/config/fastdds.xml

  Our nodes load fastdds_node.xml in its place, unless that variable names a profile of your own.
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
