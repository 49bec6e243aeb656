from tryll_capture.recorder.loop import record
from tryll_capture.system.channel import serve_parent

serve_parent(record, low_priority=False)
