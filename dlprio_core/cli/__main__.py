import sys

from dlprio_core.cli import main

sys.exit(main())
