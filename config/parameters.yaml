# The nodes' parameters, at their defaults. `inspect --params` reads this file too.
# docs/settings.md gives each one's range.
/**/perception:
  ros__parameters:
    # A shipped detector, or a model folder.
    model: mobile-yolo
    # A second detector, such as small-target, that watches for missing helmets; or "off".
    crew_model: "off"
    # Look closely at the hardware, and search large frames: "on" or "off".
    zoom: "on"
    # The part of zoom that reads each string disc by disc: a model, a model folder, or "off".
    reader: disc-reader
    # The most of the time that close looks may take.
    zoom_share: 0.7
    # A depth model, a model folder, or "off".
    depth: depth-lite
    # The most depth maps a second.
    depth_rate_hz: 4.0
    # auto, tensorrt or onnxruntime. auto takes TensorRT where it and a GPU are present.
    backend: auto
    # A size such as 1920x1080, up to which frames are resized and cropped on the GPU; or "off".
    gpu_frame: "off"
    # Threads for detection; 0 is one a core, up to 4.
    threads: 0
    # A camera's rtsp:// address, which replaces the image topics.
    stream: ""
    # A ROS, OpenCV or Kalibr calibration. It replaces camera_info.
    calibration_file: ""
    # auto, raw or rectified. auto takes frames as rectified if their topic is named like image_rect.
    image_kind: auto
    # both, raw or compressed. Choose one if the driver offers both: it then makes only that.
    image_transport: both
    # best_effort hears every camera. reliable loses no frame, but needs a reliable publisher.
    image_reliability: best_effort

    # auto, gimbal or fixed. auto means a gimbal from when one is heard of.
    camera_mount: auto
    # earth: the gimbal's yaw is absolute (ENU). heading: it counts from the aircraft's heading.
    gimbal_frame: earth
    # The camera on the body or the gimbal (REP-103). All 0 looks straight ahead.
    mount_roll_deg: 0.0
    mount_pitch_deg: 0.0  # 90 looks down.
    mount_yaw_deg: 0.0  # 90 looks left.
    # From the point that `fix` describes to the camera: forward, left, up.
    lever_arm_m: [0.0, 0.0, 0.0]
    # Added to a frame's stamp to get its exposure: -0.1 for a driver that stamps 100 ms late.
    # 0 means not measured, which widens error_m.
    time_offset_s: 0.0
    # A frame stamped this long before the latest fix gives no positions: its clock may be wrong.
    most_lag_s: 2.0
    # What the altitude in `fix` is measured from: ellipsoid (as MAVROS does), takeoff or unknown.
    fix_datum: ellipsoid

    # The horizontal 1-sigma error of a fix that has no covariance.
    gps_error_m: 1.5
    # The 1-sigma bias of the heading, before the flight shows it.
    heading_error_deg: 1.5
    # Frames of a stream that must show a defect before it is alerted.
    confirm_frames: 3
    # The time before a missing helmet is alerted again.
    crew_repeat_s: 60.0
    # critical, serious or minor. A label that is not listed keeps its default, or is serious.
    severities:
      - broken_insulator=critical
      - no_helmet=critical
      - flashover=serious
      - foreign_object=serious
      - bird_nest=minor

    # The towers, as a table or a file from a GIS.
    assets: ""
    # A tower is seen well if a 255 mm disc spans this many pixels.
    least_disc_px: 24.0

    # Each inspection gets a folder in here, below the node's namespace.
    record_dir: ~/inspections
    # After a crash or a battery swap, the inspection carries on within this time.
    resume_within_s: 1800.0

# Its `beside_mavros` is the launch argument `mavros`.
/**/mavlink:
  ros__parameters:
    # The link to the autopilot, unless the launch argument `url` is given. Without either, it is
    # udpin:127.0.0.1:14540, or port 14556 beside MAVROS.
    # url: /dev/ttyTHS1,921600
    # The aircraft's id; 0 takes the first one heard.
    system_id: 0
    # The budget for texts to the pilot: about two a second, a tenth of a telemetry radio.
    text_bytes_per_s: 120.0
    # What the gimbal's angles count from: north, heading, body, or auto.
    gimbal_yaw: auto
    # The camera's gimbal: 1 or 2 on the autopilot, or its component id. 0 takes the lowest.
    gimbal_id: 0
    # The component id of a MAVLink camera. 0 takes the lowest.
    camera_id: 0
    # true COMMANDS THE AIRCRAFT: it pauses the mission at a defect, takes a photo and resumes.
    closer_look: false
    # In a closer look, the least time to aim and focus.
    settle_s: 3.0
    # The most time for closer looks at one tower.
    look_limit_s: 30.0
