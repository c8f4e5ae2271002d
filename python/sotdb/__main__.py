"""`python -m sotdb` is the `sotdb` command."""

import sys

from sotdb._core import main

sys.exit(main())
