"""The user's Unity or Unreal project, and the schema of the plugin installed in it."""

from tryll_capture.project.loading import Setup, load

__all__ = ["Setup", "load"]
