import sys

from facegraph.cli import main

sys.exit(main())
