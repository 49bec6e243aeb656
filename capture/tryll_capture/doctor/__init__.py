"""Finding the faults of a set-up, each with its cure. Nothing here changes anything."""

from tryll_capture.doctor.diagnosis import Diagnosis
from tryll_capture.doctor.examine import examine

__all__ = ["Diagnosis", "examine"]
