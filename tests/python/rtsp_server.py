"""rtsp_server.py PORT PICTURE: GStreamer's RTSP server on loopback, as a camera that shows the picture at /cam.

It runs on Debian's Python, which has the bindings. With port 0 it takes a free one. It prints the port when it listens.
"""

import sys

import gi

gi.require_version("Gst", "1.0")
gi.require_version("GstRtsp", "1.0")
gi.require_version("GstRtspServer", "1.0")
from gi.repository import GLib, Gst, GstRtsp, GstRtspServer  # noqa: E402

port, picture = sys.argv[1:]
Gst.init(None)
factory = GstRtspServer.RTSPMediaFactory()
factory.set_launch(
    f'filesrc location="{picture}" ! jpegdec ! videoconvert ! videoscale ! video/x-raw,format=I420,width=320,height=240'
    " ! imagefreeze is-live=true ! video/x-raw,framerate=10/1"
    " ! x264enc threads=1 tune=zerolatency speed-preset=ultrafast key-int-max=5 ! rtph264pay name=pay0"
)
factory.set_protocols(GstRtsp.RTSPLowerTrans.TCP)  # so that it opens no further port

permissions, token, auth = GstRtspServer.RTSPPermissions(), GstRtspServer.RTSPToken(), GstRtspServer.RTSPAuth()
for right in ("access", "construct"):
    permissions.add_permission_for_role("viewer", f"media.factory.{right}", True)
factory.set_permissions(permissions)
token.set_string("media.factory.role", "viewer")
auth.add_basic(GstRtspServer.RTSPAuth.make_basic("admin", "hun/ter#2"), token)

server = GstRtspServer.RTSPServer(address="127.0.0.1", service=port)
server.set_auth(auth)
server.get_mount_points().add_factory("/cam", factory)
if not server.attach(None):
    sys.exit("cannot listen")
print(server.get_bound_port(), flush=True)
GLib.MainLoop().run()
