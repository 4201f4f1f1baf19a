"""GStreamer's RTSP server on loopback, with a red ball. It runs on the system's Python."""

import sys

import gi

gi.require_version("GstRtspServer", "1.0")
from gi.repository import GLib, Gst, GstRtspServer  # noqa: E402

port, codec, password = sys.argv[1:]
Gst.init(None)
factory = GstRtspServer.RTSPMediaFactory()
factory.set_launch(
    "( videotestsrc is-live=true pattern=ball foreground-color=0xffff0000"
    " ! video/x-raw,format=I420,width=640,height=384,framerate=15/1"
    f" ! x{codec}enc tune=zerolatency speed-preset=ultrafast key-int-max=5"
    f" ! rtph{codec}pay name=pay0 config-interval=1 )"
)
permissions = GstRtspServer.RTSPPermissions()
for right in ("access", "construct"):
    permissions.add_permission_for_role("viewer", f"media.factory.{right}", True)
factory.set_permissions(permissions)
token, auth = GstRtspServer.RTSPToken(), GstRtspServer.RTSPAuth()
token.set_string("media.factory.role", "viewer")
auth.add_basic(GstRtspServer.RTSPAuth.make_basic("admin", password), token)
server = GstRtspServer.RTSPServer(address="127.0.0.1", service=port)
server.set_auth(auth)
server.get_mount_points().add_factory("/main", factory)
server.attach(None)
print("serving", flush=True)
GLib.MainLoop().run()
