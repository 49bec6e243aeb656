"""The user's Unity or Unreal project, and the schema of the plugin installed in it."""

from tryll_capture.project.loading import SchemaSetup, load

__all__ = ["SchemaSetup", "load"]
