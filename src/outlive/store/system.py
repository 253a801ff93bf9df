"""Whether Linux's own facilities are there. Tests on Linux can take the paths of macOS."""

import os
import sys

ON_LINUX = sys.platform == "linux" and os.environ.get("OUTLIVE_TEST_SYSTEM") != "macos"
