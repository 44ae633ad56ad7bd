from monitor.source.loading.frames import FrameLoader as FrameLoader  # FORWARD

Frames = FrameLoader  # FORWARD
