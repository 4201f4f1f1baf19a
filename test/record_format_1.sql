PRAGMA application_id = 1145458755;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE about (name TEXT PRIMARY KEY, json TEXT NOT NULL);
INSERT INTO "about" VALUES('id','"flight-7"');
INSERT INTO "about" VALUES('source','"a bag"');
INSERT INTO "about" VALUES('started','"2027-01-02T05:43:54+00:00"');
INSERT INTO "about" VALUES('release','"0.1.0"');
INSERT INTO "about" VALUES('model','{"name": "spot", "card": {"format_version": 1, "architecture": "spot", "labels": ["insulator", "flashover"], "components": ["insulator"], "input": {"width": 640, "height": 384, "channels": "bgr"}, "thresholds": {"insulator": 0.5, "flashover": 0.5}, "suppression": {"threshold": 0.35, "distance_weight": 0.5, "shape_weight": 0.1}, "sha256": "0cec1fd37695b7d8d8336045adc363770fcc89501811f4b8d12505ab2a5d2272", "training": "", "limits": "", "training_data": [], "scores": {}}}');
INSERT INTO "about" VALUES('backend','"onnxruntime 1.32.0, CPU, 2 threads"');
INSERT INTO "about" VALUES('settings','{"model": "spot", "backend": "auto", "threads": 0, "camera_mount": "auto", "gimbal_frame": "earth", "mount_roll_deg": 0.0, "mount_pitch_deg": 0.0, "mount_yaw_deg": 0.0, "lever_arm_m": [0.0, 0.0, 0.0], "time_offset_s": 0.0, "fix_datum": "ellipsoid", "gps_error_m": 1.5, "heading_error_deg": 1.5, "confirm_frames": 3, "severities": ["broken_insulator=critical", "flashover=serious", "foreign_object=serious", "bird_nest=minor"]}');
INSERT INTO "about" VALUES('finished','true');
INSERT INTO "about" VALUES('skipped','0');
INSERT INTO "about" VALUES('unplaced','{}');
INSERT INTO "about" VALUES('origin','[-35.363262, 149.165237, 600.0000000000491]');
INSERT INTO "about" VALUES('frames','0');
CREATE TABLE defects (
    number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, feature TEXT NOT NULL, state TEXT NOT NULL
);
INSERT INTO "defects" VALUES(1,'D1','{"type": "Feature", "id": "D1", "geometry": {"type": "Point", "coordinates": [149.16545704, -35.36323496, 600.0]}, "properties": {"label": "flashover", "score": 0.51, "severity": "serious", "error_m": 0.24, "error_up_m": 0.2, "method": "triangulated", "views": 9, "source": "a.jpg", "box": [190, 90, 210, 110], "first_seen": "2027-01-15T08:00:00.000Z", "revision": 1, "status": "active", "inspection": "flight-7"}}','{"inspection": "flight-7", "number": 1, "label": "flashover", "severity": "serious", "score": 0.51, "views": 9, "source": "a.jpg", "box": [190, 90, 210, 110], "first_seen": 1800000000.0, "revision": 1, "status": "active", "merged_into": null, "geotag": {"place": [-35.36323496247251, 149.16545704266596, 600.0000320283531], "datum": "ellipsoid", "covariance_enu": [[0.01, 0.0, 0.0], [0.0, 0.01, 0.0], [0.0, 0.0, 0.01]], "position": [20.0, 3.0, 0.0], "covariance": [[0.01, 0.0, 0.0], [0.0, 0.01, 0.0], [0.0, 0.0, 0.01]], "size_m": 0.3}}');
INSERT INTO "defects" VALUES(2,'D2','{"type": "Feature", "id": "D2", "geometry": null, "properties": {"label": "bird_nest", "score": 0.52, "severity": "minor", "method": "none", "views": 9, "source": "a.jpg", "box": [190, 90, 210, 110], "first_seen": "2027-01-15T08:00:00.000Z", "revision": 1, "status": "active", "inspection": "flight-7"}}','{"inspection": "flight-7", "number": 2, "label": "bird_nest", "severity": "minor", "score": 0.52, "views": 9, "source": "a.jpg", "box": [190, 90, 210, 110], "first_seen": 1800000000.0, "revision": 1, "status": "active", "merged_into": null}');
CREATE TABLE evidence (id TEXT PRIMARY KEY, close_up BLOB NOT NULL, context BLOB NOT NULL);
INSERT INTO "evidence" VALUES('D1',X'FFD8FFE000104A46494600010100000100010000FFDB0043000201010101010201010102020202020403020202020504040304060506060605060606070908060709070606080B08090A0A0A0A0A06080B0C0B0A0C090A0A0AFFC0000B080001000101011100FFC4001400010000000000000000000000000000000AFFC40014100100000000000000000000000000000000FFDA0008010100003F003FEFFFD9',X'FFD8FFE000104A46494600010100000100010000FFDB0043000201010101010201010102020202020403020202020504040304060506060605060606070908060709070606080B08090A0A0A0A0A06080B0C0B0A0C090A0A0AFFC0000B080001000101011100FFC4001400010000000000000000000000000000000AFFC40014100100000000000000000000000000000000FFDA0008010100003F003FEFFFD9');
INSERT INTO "evidence" VALUES('D2',X'FFD8FFE000104A46494600010100000100010000FFDB0043000201010101010201010102020202020403020202020504040304060506060605060606070908060709070606080B08090A0A0A0A0A06080B0C0B0A0C090A0A0AFFC0000B080001000101011100FFC4001400010000000000000000000000000000000AFFC40014100100000000000000000000000000000000FFDA0008010100003F003FEFFFD9',X'FFD8FFE000104A46494600010100000100010000FFDB0043000201010101010201010102020202020403020202020504040304060506060605060606070908060709070606080B08090A0A0A0A0A06080B0C0B0A0C090A0A0AFFC0000B080001000101011100FFC4001400010000000000000000000000000000000AFFC40014100100000000000000000000000000000000FFDA0008010100003F003FEFFFD9');
CREATE TABLE path (latitude REAL NOT NULL, longitude REAL NOT NULL, height REAL NOT NULL);
INSERT INTO "path" VALUES(-35.363262,149.165237,6.0000000000004911271e+02);
INSERT INTO "path" VALUES(-3.536326199954928029e+01,1.49165567064108984139e+02,6.00000070467728392016e+02);
CREATE TABLE revisions (
    id TEXT NOT NULL, revision INTEGER NOT NULL, feature TEXT NOT NULL, PRIMARY KEY (id, revision)
);
INSERT INTO "revisions" VALUES('D1',1,'{"type": "Feature", "id": "D1", "geometry": {"type": "Point", "coordinates": [149.16545704, -35.36323496, 600.0]}, "properties": {"label": "flashover", "score": 0.51, "severity": "serious", "error_m": 0.24, "error_up_m": 0.2, "method": "triangulated", "views": 9, "source": "a.jpg", "box": [190, 90, 210, 110], "first_seen": "2027-01-15T08:00:00.000Z", "revision": 1, "status": "active", "inspection": "flight-7"}}');
INSERT INTO "revisions" VALUES('D2',1,'{"type": "Feature", "id": "D2", "geometry": null, "properties": {"label": "bird_nest", "score": 0.52, "severity": "minor", "method": "none", "views": 9, "source": "a.jpg", "box": [190, 90, 210, 110], "first_seen": "2027-01-15T08:00:00.000Z", "revision": 1, "status": "active", "inspection": "flight-7"}}');
COMMIT;
