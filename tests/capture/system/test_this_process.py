import subprocess
import sys

import pytest

LIMITED = """
import resource, sys
from tryll_capture.system.this_process import raise_descriptor_limit
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 900))
raise_descriptor_limit(int(sys.argv[1]))
print(resource.getrlimit(resource.RLIMIT_NOFILE)[0])
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such limit")
@pytest.mark.parametrize(("wanted", "got"), [(100, 256), (500, 500), (32_768, 900)])
def test_the_descriptor_limit_rises_to_the_hard_one_and_never_falls(wanted, got):
    assert int(subprocess.check_output([sys.executable, "-c", LIMITED, str(wanted)])) == got
